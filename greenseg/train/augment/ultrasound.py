"""Augments ultrasound scans by mirroring, cropping, zooming, warping and simulating other scanners.

Scans are never flipped vertically.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from greenseg.train.augment.nodules import enlarge_gland, paste_nodule, remove_nodule
from greenseg.train.augment.transforms import (
    AugmentedSample,
    FloatImage,
    blur_image,
    generate_smooth_noise,
    make_rotation,
    sample_log_uniform,
)
from greenseg.train.data.alignment import AlignedExample
from greenseg.train.data.scans import AlignedScan

_PASTE_PROBABILITY = 0.45  # among the samples of healthy frames
_REMOVE_PROBABILITY = 0.2  # among the samples of frames whose nodule is small enough
MAX_REMOVED_AREA_FRACTION = 0.16  # as a fraction of the scan's area
_OTHER_SCANNER_PROBABILITY = 0.5


def augment_ultrasound(
    aligned: AlignedExample,
    side: int,
    _pixel_size_um: float,
    rng: np.random.Generator,
    plain_probability: float = 0,
) -> AugmentedSample:
    """Returns a square of `side` pixels. With `plain_probability`, intensities are unchanged."""
    assert isinstance(aligned, AlignedScan)
    gray, labels, roi_mask = _paste_or_remove_nodule(aligned, rng)
    intensity, labels = _sample_crop(gray, labels, roi_mask, side, rng)
    if not plain_probability or rng.random() >= plain_probability:
        if rng.random() < 0.4:  # The nodule becomes more or less echogenic.
            nodule_mask = blur_image((labels > 0).astype(np.float32), 3)
            intensity *= 1 + nodule_mask * np.float32(rng.uniform(-0.3, 0.25))
        if rng.random() < _OTHER_SCANNER_PROBABILITY:
            if aligned.example.gland is None:
                intensity = _simulate_compounding(intensity, rng)
            else:
                intensity = _add_speckle(intensity, rng)
        intensity = _jitter_gain(intensity, rng)
    return AugmentedSample(intensity.clip(9, 255).astype(np.uint8), labels.astype(np.int32))


def _paste_or_remove_nodule(
    scan: AlignedScan, rng: np.random.Generator
) -> tuple[FloatImage, NDArray, NDArray]:
    """Returns the frame, its labels, and the mask of the region that a crop must include.

    That region is the nodule, the site of a removed nodule, or the gland.
    """
    gray = scan.example.pixels.astype(np.float32)
    labels = scan.example.labels
    gland = scan.example.gland
    if gland is None:
        if (
            0 < np.mean(labels > 0) < MAX_REMOVED_AREA_FRACTION
            and rng.random() < _REMOVE_PROBABILITY
        ):
            return remove_nodule(gray, labels > 0, rng), np.zeros_like(labels), labels
        return gray, labels, labels
    should_paste = bool(scan.nodules) and rng.random() < _PASTE_PROBABILITY
    if rng.random() < (0.75 if should_paste else 0.3):
        gray, gland = enlarge_gland(gray, gland, rng)
    if should_paste:
        gray, labels = paste_nodule(gray, gland, scan.nodules[rng.integers(len(scan.nodules))], rng)
    return gray, labels, gland | (labels > 0)


def _sample_crop(
    gray: FloatImage, labels: NDArray, roi_mask: NDArray, side: int, rng: np.random.Generator
) -> tuple[FloatImage, NDArray]:
    size = np.array(labels.shape[::-1])
    roi_points = np.argwhere(roi_mask[::4, ::4])[:, ::-1] * 4
    roi_min = roi_points.min(axis=0) if len(roi_points) else size / 2
    roi_max = roi_points.max(axis=0) if len(roi_points) else size / 2
    # The crop omits part of the area beside and below the region, or adds a mirrored margin.
    start = roi_min * rng.uniform([-0.3, -0.05], [0.7, 0.35])
    end = size - (size - roi_max) * rng.uniform([-0.3, -0.3], [0.7, 0.7])
    if rng.random() < 0.06:  # A crop beside the region provides a sample without a nodule.
        left_gap = roi_min[0]
        right_gap = size[0] - roi_max[0]
        if max(left_gap, right_gap) > 0.35 * size[0]:
            start[0], end[0] = (0, roi_min[0]) if left_gap > right_gap else (roi_max[0], size[0])

    unit_grid = np.stack(np.meshgrid(*[np.linspace(-0.5, 0.5, side, dtype=np.float32)] * 2), axis=2)
    unit_grid = cv2.transform(unit_grid, make_rotation(rng.normal(0, 0.06), rng))
    for axis in (0, 1):
        displacement = generate_smooth_noise(side, int(rng.integers(3, 6)), rng) - 0.5
        unit_grid[..., axis] += displacement * rng.uniform(0, 0.12)
    coordinates = (unit_grid * (end - start) + (start + end) / 2).astype(np.float32)
    if rng.random() < 0.5:  # The region shrinks or grows, and the tissue around it stretches.
        offsets = coordinates - ((roi_min + roi_max) / 2).astype(np.float32)
        relative_offsets = offsets / (roi_max - roi_min + 8) * 1.6
        falloff = np.exp(-0.5 * (relative_offsets**2).sum(axis=2, keepdims=True))
        coordinates += (offsets * falloff * rng.uniform(-0.25, 1)).astype(np.float32)

    def remap_image(image: NDArray, interpolation: int) -> FloatImage:
        return cv2.remap(
            image.astype(np.float32),
            coordinates,
            None,
            interpolation,
            borderMode=cv2.BORDER_REFLECT,
        )

    return remap_image(gray, cv2.INTER_CUBIC), remap_image(labels, cv2.INTER_NEAREST)


def _simulate_compounding(intensity: FloatImage, rng: np.random.Generator) -> FloatImage:
    """Simulates a scanner that suppresses speckle, with more contrast and less penetration."""
    smoothed = blur_image(intensity, rng.uniform(0.6, 1.5))
    smoothed = cv2.bilateralFilter(smoothed, 7, rng.uniform(8, 30), 3)
    intensity = (smoothed + (intensity - smoothed) * np.float32(rng.uniform(0, 0.4))).clip(0)
    intensity *= (intensity / max(intensity.mean(), 1)) ** np.float32(rng.uniform(0, 0.6))
    relative_depth = np.linspace(0, 1, len(intensity), dtype=np.float32)[:, None]
    return intensity * np.exp(-np.float32(rng.uniform(0, 1.6)) * relative_depth**3)


def _add_speckle(intensity: FloatImage, rng: np.random.Generator) -> FloatImage:
    """Simulates a scanner with laterally elongated speckle and a grayer background."""
    noise = rng.standard_normal((*intensity.shape, 2), dtype=np.float32)
    echoes = cv2.GaussianBlur(noise, (0, 0), rng.uniform(0.9, 2), sigmaY=rng.uniform(0.4, 0.8))
    speckle = np.log((echoes**2).sum(axis=2) / echoes.var() + 0.2)
    speckle = (speckle - speckle.mean()) / speckle.std()
    intensity = intensity.clip(0) + np.float32(rng.uniform(0, 25))
    relative_intensity = (intensity / max(intensity.mean(), 1)).clip(0.05)
    intensity = intensity * relative_intensity ** np.float32(rng.uniform(-0.4, 0))
    return intensity + speckle * np.sqrt(intensity) * np.float32(rng.uniform(0.6, 1.7))


def _jitter_gain(intensity: FloatImage, rng: np.random.Generator) -> FloatImage:
    side = len(intensity)
    intensity *= np.exp(np.linspace(0, rng.normal(0, 0.25), side, dtype=np.float32))[:, None]
    intensity *= 1 + (generate_smooth_noise(side, 3, rng) - 0.5) * np.float32(rng.uniform(0, 0.4))
    intensity = 255 * (intensity.clip(0) / 255) ** np.float32(sample_log_uniform(rng, 0.75, 1.3))
    if rng.random() < 0.3:
        intensity = blur_image(intensity, rng.uniform(0.4, 1.1))
    return intensity * np.float32(rng.uniform(0.8, 1.15))
