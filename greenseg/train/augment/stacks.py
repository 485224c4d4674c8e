"""Z-stacks for training the linker: augmented real ones, and synthetic ones of any density."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from greenseg.train.augment.transforms import FloatImage, sample_log_uniform

LabeledStack = tuple[FloatImage, NDArray[np.int32]]
_MAX_SIDE_PX = 256
_MAX_PLANE_COUNT = 96


def augment_stack(intensity: NDArray, labels: NDArray, rng: np.random.Generator) -> LabeledStack:
    """Returns a randomly flipped crop, which may have extra nuclei, a larger z step and noise."""
    crop_shape = np.minimum(labels.shape, (_MAX_PLANE_COUNT, _MAX_SIDE_PX, _MAX_SIDE_PX))
    corner = rng.integers(np.subtract(labels.shape, crop_shape) + 1)
    window = tuple(map(slice, corner, corner + crop_shape))
    flip_axes = tuple(np.flatnonzero(rng.random(3) < 0.5).tolist())
    intensity = np.flip(intensity.astype(np.float32)[window], flip_axes)
    labels = np.flip(labels[window], flip_axes)
    if rng.random() < 0.4:  # One nucleus above another is a rare but important case.
        shift = (rng.integers(len(labels) // 6, len(labels) // 2 + 1), *rng.integers(-20, 21, 2))
        intensity, labels = _add_shifted_copy(intensity, labels, shift)
    if rng.random() < 0.4 and len(labels) > 12:
        z_step = rng.uniform(1, 2.6)
        plane_indices = np.arange(rng.uniform(0, z_step), len(labels), z_step).astype(int)
        intensity = intensity[plane_indices]
        labels = labels[plane_indices]
    if rng.random() < 0.4:
        sigma = np.abs(np.diff(intensity[::4], axis=2)).mean() * rng.uniform(0.2, 1)
        intensity = intensity + rng.standard_normal(intensity.shape, np.float32) * np.float32(sigma)
    return np.ascontiguousarray(intensity), np.ascontiguousarray(labels, np.int32)


def _add_shifted_copy(intensity: FloatImage, labels: NDArray, shift: tuple) -> LabeledStack:
    """Adds a copy of the stack at `shift`, without the nuclei that would overlap existing ones."""
    copy_intensity = ndimage.shift(intensity, shift, order=0)
    copy_labels = ndimage.shift(labels, shift, order=0)
    overlap_volumes = np.bincount(copy_labels.ravel(), labels.ravel() > 0)
    is_overlapping = (overlap_volumes > 0.03 * np.bincount(copy_labels.ravel()))[copy_labels]
    kept_mask = (copy_labels > 0) & ~is_overlapping
    dropped_mask = (copy_labels > 0) & is_overlapping
    alpha = (5 * ndimage.gaussian_filter(kept_mask.astype(np.float32), 2.5)).clip(0, 1)
    alpha *= (1 - 3 * ndimage.gaussian_filter(dropped_mask.astype(np.float32), 2.5)).clip(0)
    added = np.where(copy_intensity > 0, (copy_intensity - np.median(intensity)) * alpha, 0)
    merged_labels = np.where((labels == 0) & kept_mask, copy_labels + labels.max(), labels)
    return intensity + added, merged_labels


def draw_random_stack(rng: np.random.Generator) -> LabeledStack:
    """Returns textured ellipsoids, as a confocal or a widefield microscope would record them."""
    radius_px = rng.uniform(6, 11)
    radius_planes = sample_log_uniform(rng, 1.3, 14)
    radii = np.array([radius_planes, radius_px, radius_px])
    shape = np.array([min(max(round(radius_planes * rng.uniform(2.5, 7)), 6), 64), 104, 104])
    labels = np.zeros(shape, np.int32)
    stain = np.zeros(shape, np.float32)
    min_distance = rng.uniform(0.85, 1.15)
    brightness_sigma = rng.uniform(0.05, 0.45)
    rim_gain = rng.uniform(-0.3, 0.6)
    stacking_probability = rng.uniform(0, 0.8)
    centers: list[NDArray] = []
    for _ in range(int(sample_log_uniform(rng, 0.08, 2.5) * np.prod(shape / radii) / 4) + 6):
        center = rng.uniform(0, shape)
        if centers and rng.random() < stacking_probability:
            # The nucleus lies directly above or below the previous one.
            offset = rng.normal(0, 0.3, 3) + np.array([rng.choice([-2, 2]), 0, 0])
            center = (centers[-1] + radii * offset).clip(0, shape - 1)
        axes = np.exp(rng.normal(0, 0.1) + rng.normal(0, 0.13, 3))
        matrix = np.linalg.qr(rng.normal(size=(3, 3)))[0] / axes
        extent = radii * axes.max() * 1.3
        start = (center - extent).clip(0).astype(int)
        stop = np.minimum(center + extent + 1, shape).astype(int)
        window = tuple(map(slice, start, stop))
        offsets = (np.moveaxis(np.mgrid[window], 0, -1) - center) / radii
        distance = np.linalg.norm(offsets.astype(np.float32) @ matrix.astype(np.float32), axis=-1)
        mask = distance < 1
        if labels[window][distance < min_distance].any() or not mask.any():
            continue
        centers.append(center)
        labels[window][mask] = len(centers)
        brightness = np.exp(rng.normal(0, brightness_sigma))
        stain[window][mask] = brightness * (1 + rim_gain * distance[mask] ** 3)
    chromatin = ndimage.gaussian_filter(
        rng.standard_normal(shape, np.float32), radii * rng.uniform(0.08, 0.2)
    )
    stain *= np.exp(chromatin * np.float32(rng.uniform(0, 0.35) / chromatin.std()))
    sigma_xy = rng.uniform(0.4, 1.3)
    sigma_z = radius_planes * 0.4 * rng.random() ** 2
    intensity = ndimage.gaussian_filter(stain, (sigma_z, sigma_xy, sigma_xy))
    haze = ndimage.gaussian_filter(stain[:, ::2, ::2], (radius_planes * rng.uniform(0.7, 2), 2, 2))
    intensity += haze.repeat(2, 1).repeat(2, 2) * np.float32(1.5 * rng.random() ** 3)
    plane_gains = np.exp(np.linspace(0, rng.normal(0, 0.5), len(intensity), dtype=np.float32))
    intensity *= plane_gains[:, None, None]
    photon_count = sample_log_uniform(rng, 8, 1000)
    counts = rng.poisson(photon_count * (intensity + rng.uniform(0.03, 0.5)))
    return counts.astype(np.float32), labels
