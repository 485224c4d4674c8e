"""Converts optical densities to 8-bit RGB, with illumination, focus, noise and compression."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from greenseg.train.augment.transforms import (
    FloatImage,
    apply_jpeg_compression,
    blur_image,
    round_to_uint8,
    sample_log_uniform,
)

_RESAMPLERS = (Image.Resampling.LANCZOS, Image.Resampling.BICUBIC, Image.Resampling.BILINEAR)


def simulate_optics(density: FloatImage, allow_blur: bool, rng: np.random.Generator) -> FloatImage:
    """Returns the intensity at the sensor, from 0 to about 255."""
    intensity = cv2.exp(-density) * np.float32(rng.uniform(232, 258))
    if rng.random() < 0.3:  # Haze lowers the contrast.
        intensity = 245 - (245 - intensity) * np.float32(rng.uniform(0.4, 1))
    if rng.random() < 0.4:
        intensity *= rng.uniform(0.75, 1.03, 3).astype(np.float32)
    if rng.random() < 0.2:  # The illumination falls off around a random point.
        coordinates = np.linspace(0, 1, len(intensity), dtype=np.float32)
        dy = coordinates - rng.random()
        dx = coordinates - rng.random()
        falloff = (dy[:, None] ** 2 + dx**2)[..., None]
        intensity *= 1 - falloff * np.float32(rng.uniform(0.1, 0.45) / falloff.max())
    if (choice := rng.random()) < 0.4 and allow_blur:
        intensity = blur_image(intensity, rng.uniform(0.5, 1.8))
    elif choice > 0.87:
        intensity += rng.uniform(0.3, 1.2) * (intensity - blur_image(intensity, 1.5))
    return intensity


def simulate_sensor(
    intensity: FloatImage, image_side: int, rng: np.random.Generator
) -> NDArray[np.uint8]:
    """Returns an image of `image_side` pixels, which may be underexposed, noisy or compressed."""
    input_side = len(intensity)
    intensity = downsample_image(round_to_uint8(intensity), image_side, rng).astype(np.float32)
    if rng.random() < 0.06:
        intensity *= sample_log_uniform(rng, 0.3, 0.7)
    if rng.random() < 0.35:  # Larger pixels collect more photons, so they are less noisy.
        sigma = rng.uniform(1, 7) * image_side / input_side
        intensity += rng.standard_normal(intensity.shape, dtype=np.float32) * sigma
    rgb = round_to_uint8(intensity)
    return _compress_rgb(rgb, rng) if rng.random() < 0.3 else rgb


def downsample_image(
    rgb: NDArray[np.uint8], side: int, rng: np.random.Generator
) -> NDArray[np.uint8]:
    if side == len(rgb):
        return rgb
    resampler = _RESAMPLERS[rng.integers(len(_RESAMPLERS))]
    return np.array(Image.fromarray(rgb).resize((side, side), resampler))


def draw_noisy_background(side: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Returns an underexposed blank image. Compression turns its noise into colored blotches."""
    image_side = round(side / sample_log_uniform(rng, 1, 7))
    mean = sample_log_uniform(rng, 20, 160) * rng.uniform(0.9, 1.1, 3) ** rng.integers(2)
    intensity = rng.normal(mean, rng.uniform(3, 12), (image_side, image_side, 3))
    rgb = round_to_uint8(intensity.astype(np.float32))
    return _compress_rgb(rgb, rng, (20, 70)) if rng.random() < 0.8 else rgb


def _compress_rgb(
    rgb: NDArray[np.uint8], rng: np.random.Generator, quality_range: tuple[int, int] = (35, 92)
) -> NDArray[np.uint8]:
    return np.ascontiguousarray(
        apply_jpeg_compression(rgb[..., ::-1], rng, quality_range)[..., ::-1]
    )
