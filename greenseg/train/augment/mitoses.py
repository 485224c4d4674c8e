"""Draws mitotic nuclei, which are rare in the datasets and would otherwise be taken for debris."""

import cv2
import numpy as np
from numpy.typing import NDArray

from greenseg.train.augment.transforms import (
    FloatImage,
    blur_image,
    dilate_mask,
    make_rotation,
    sample_log_uniform,
)


def add_mitoses(
    intensity: FloatImage,
    labels: NDArray,
    max_count: int,
    diameter_px: float,
    rng: np.random.Generator,
) -> tuple[FloatImage, NDArray]:
    """Adds up to `max_count` chromosome clusters that touch no nucleus. Nuclei have intensity 1."""
    for _ in range(max_count):
        cluster, mask = _draw_chromosomes(len(intensity), diameter_px * rng.uniform(0.8, 1.25), rng)
        if not (dilate_mask(mask) & (labels > 0)).any():
            intensity = intensity + cluster * np.float32(sample_log_uniform(rng, 0.7, 1.6))
            labels = np.where(mask, labels.max() + 1, labels).astype(np.int32)
    return intensity, labels


def _draw_chromosomes(
    side: int, diameter_px: float, rng: np.random.Generator
) -> tuple[FloatImage, NDArray[np.bool_]]:
    """Returns the intensity and the mask of one cluster."""
    axes = 0.4 * diameter_px * make_rotation(rng.uniform(0, np.pi), rng, rng.uniform(1, 1.7))
    center = rng.uniform(0, side, 2)
    width = max(round(diameter_px * rng.uniform(0.14, 0.26)), 2)
    intensity = np.zeros((side, side), np.float32)
    for _ in range(rng.integers(14, 30)):
        angle = rng.uniform(0, 2 * np.pi)
        start = center + axes @ [np.cos(angle), np.sin(angle)] * rng.random() ** 0.6
        end = start + rng.normal(0, 0.09 * diameter_px, 2)
        chromosome = np.zeros_like(intensity)
        cv2.line(chromosome, start.astype(int).tolist(), end.astype(int).tolist(), 1, width)
        intensity += chromosome * np.float32(rng.uniform(0.5, 1.2))
    mask = blur_image((intensity > 0).astype(np.float32), diameter_px / 11) > 0.42
    intensity = blur_image(intensity ** np.float32(0.4), diameter_px * rng.uniform(0.025, 0.06))
    return intensity + 0.2 * blur_image(intensity, diameter_px / 6), mask
