"""Augments images with classified points, only mildly, because intensity separates the classes."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from greenseg.evaluate.class_examples import ClassExample
from greenseg.modality import Modality
from greenseg.pixels import convert_to_rgb
from greenseg.train.augment.h_and_e import DENSITY_TABLE, jitter_colors, jitter_stains
from greenseg.train.augment.transforms import blur_image


def augment_class_example(
    example: ClassExample, modality: Modality, rng: np.random.Generator
) -> ClassExample:
    """Randomly transposes and flips `example`. In bright field, also varies stains and focus."""
    pixels = example.pixels
    points = example.points.copy()
    if rng.random() < 0.5:
        pixels = pixels.swapaxes(0, 1)
        points = points[:, ::-1]
    for axis in (0, 1):
        if rng.random() < 0.5:
            pixels = np.flip(pixels, axis)
            points[:, 1 - axis] = pixels.shape[axis] - points[:, 1 - axis]
    if modality.is_brightfield:
        pixels = _jitter_appearance(convert_to_rgb(pixels), rng)
    return replace(example, pixels=pixels, points=points)


def _jitter_appearance(rgb: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    density = cv2.LUT(rgb, DENSITY_TABLE)
    alpha = np.float32(rng.uniform(0.05, 0.6))
    density += alpha * (jitter_colors(jitter_stains(density, rng), rng) - density)
    is_thick = rng.random() < 0.25  # This simulates a thick or overstained section.
    density *= np.float32(2 ** (rng.uniform(0.4, 1.3) if is_thick else rng.uniform(-0.25, 0.35)))
    if rng.random() < 0.4:
        density += np.float32(rng.uniform(-0.8, 0.6)) * (density - blur_image(density, 1))
    return (255 * cv2.exp(-density)).clip(0, 255).astype(np.uint8)
