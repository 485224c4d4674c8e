"""Pastes nodules into healthy glands and removes them from other frames.

This keeps the forests from predicting a nodule from the appearance of a particular scanner.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from greenseg.train.augment.transforms import (
    FloatImage,
    blur_image,
    generate_texture,
    sample_log_uniform,
)
from greenseg.train.data.scans import Nodule

_MIN_GLAND_RADIUS_PX = 7  # of the gland's largest inscribed circle


def enlarge_gland(
    gray: FloatImage, gland: NDArray[np.bool_], rng: np.random.Generator
) -> tuple[FloatImage, NDArray[np.bool_]]:
    """Magnifies the gland around its thickest point, which displaces the neighboring tissue."""
    distance = _compute_distance(gland)
    center = np.array(np.unravel_index(distance.argmax(), distance.shape)[::-1], np.float32)
    offsets = np.dstack(np.meshgrid(*map(np.arange, gray.shape[::-1]))).astype(np.float32) - center
    sigma = np.float32(max(distance.max(), _MIN_GLAND_RADIUS_PX) * rng.uniform(2, 4))
    falloff = np.exp(-0.5 * ((offsets / sigma) ** 2).sum(axis=2, keepdims=True))
    coordinates = center + offsets * (1 - falloff * np.float32(rng.uniform(0.1, 0.65)))
    warped_gray, warped_gland = (
        cv2.remap(image.astype(np.float32), coordinates, None, cv2.INTER_LINEAR)
        for image in (gray, gland)
    )
    return warped_gray, warped_gland > 0.5


def paste_nodule(
    gray: FloatImage, gland: NDArray[np.bool_], nodule: Nodule, rng: np.random.Generator
) -> tuple[FloatImage, NDArray[np.int32]]:
    """Pastes `nodule` into the gland, keeping its intensity relative to the surrounding tissue."""
    distance = _compute_distance(gland)
    if distance.max() < _MIN_GLAND_RADIUS_PX:
        return gray, np.zeros(gray.shape, np.int32)
    y, x = rng.choice(np.argwhere(distance > 0.7 * distance.max()))
    half_height = distance[y, x] * rng.uniform(0.65, 1.4)
    half_width = half_height * np.clip(
        nodule.aspect_ratio * sample_log_uniform(rng, 0.8, 1.25), 0.7, 1.9
    )
    scale = np.array([half_width * rng.choice([-1, 1]), half_height]) / Nodule.HALF_SIDE_PX
    matrix = np.column_stack([np.diag(scale), [x, y] - scale * len(nodule.mask) / 2])
    smoothed = blur_image(nodule.relative_intensity, rng.uniform(0.5, 1.4) / np.abs(scale).mean())
    gain, mask = (
        cv2.warpAffine(image, matrix, gray.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        for image in (smoothed, nodule.mask.astype(np.float32))
    )
    tissue = _extrapolate_intensity(gray, gland, half_height)
    texture = np.where(gland, (gray / blur_image(gray, 1.5).clip(1)).clip(0.6, 1.5), 1)
    gain = gain.clip(0.05) ** np.float32(rng.uniform(1, 1.6)) * np.float32(rng.uniform(0.6, 1))
    # The dilation includes the nodule's halo.
    alpha = blur_image(cv2.dilate(mask, np.ones((3, 3), np.uint8)), rng.uniform(0.6, 1.6))
    return gray + alpha * (tissue * gain * texture - gray), (mask > 0.5).astype(np.int32)


def remove_nodule(
    gray: FloatImage, nodule_mask: NDArray[np.bool_], rng: np.random.Generator
) -> FloatImage:
    """Replaces the nodule with uniform tissue of the surrounding intensity, keeping the speckle."""
    size_px = np.sqrt(nodule_mask.sum())
    fill_mask = _compute_distance(~nodule_mask) < 0.1 * size_px + 2
    ring_mask = ~fill_mask & (_compute_distance(~fill_mask) < 0.2 * size_px)
    extrapolated = _extrapolate_intensity(gray, ring_mask, 0.4 * size_px)
    tissue = 0.6 * extrapolated + 0.4 * np.quantile(gray[ring_mask], 0.6)
    speckle = (gray / blur_image(gray, 2).clip(1)).clip(0.5, 1.6)
    texture = 1 + generate_texture(max(gray.shape), 3, rng)[: len(gray), : gray.shape[1]] * 0.03
    alpha = blur_image(fill_mask.astype(np.float32), 0.03 * size_px + 1)
    return (gray + alpha * (tissue * speckle * texture - gray)).astype(np.float32)


def _compute_distance(mask: NDArray[np.bool_]) -> FloatImage:
    """Returns each pixel's distance to the nearest pixel outside `mask`."""
    return cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3).clip(0, max(mask.shape))


def _extrapolate_intensity(gray: FloatImage, mask: NDArray[np.bool_], sigma: float) -> FloatImage:
    """Returns the smoothed intensity of the pixels in `mask`, extended beyond the mask."""

    def smooth_image(values: NDArray) -> FloatImage:
        downsampled = cv2.resize(values.astype(np.float32), None, None, 0.25, 0.25, cv2.INTER_AREA)
        return cv2.resize(blur_image(downsampled, sigma / 4), gray.shape[::-1])

    weighted_sum = smooth_image(np.where(mask, gray, 0)) + 1e-4 * gray[mask].mean()
    return weighted_sum / (smooth_image(mask) + 1e-4)
