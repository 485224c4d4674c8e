"""Augments fluorescent nuclei with dimming, crowding, uneven illumination, noise and debris."""

import cv2
import numpy as np
from numpy.typing import NDArray

from greenseg.model_format.model_spec import FLUORESCENCE_SCALES
from greenseg.train.augment import fluorescence_camera as camera
from greenseg.train.augment import fluorescence_clutter as clutter
from greenseg.train.augment import fluorescence_overlays as overlays
from greenseg.train.augment.mitoses import add_mitoses
from greenseg.train.augment.transforms import (
    AugmentedSample,
    FloatImage,
    blur_image,
    dilate_mask,
    generate_smooth_noise,
    make_rotation,
    sample_log_uniform,
    warp_image,
    warp_labels,
)
from greenseg.train.data.alignment import AlignedExample
from greenseg.train.data.targets import compute_edge_distance, find_contacts

_MIN_CROP_SIDE_PX = 96
_NUCLEUS_DIAMETER_PX = 30  # of a typical nucleus, in a sample's label pixels
# Many samples stay plain, because each augmentation takes model capacity from clean images.
_PLAIN_PROBABILITY = 0.4
_SMALL_PROBABILITY = 0.08  # of a sample with a few nuclei and almost no context
# These are probabilities among the samples that are not plain.
_NOISE_PROBABILITY = 0.05
_GRANULAR_PROBABILITY = 0.14
_EMPTY_PROBABILITY = 0.23
# This fraction of the empty samples is filled with granules at the scale of nuclei.
_EMPTY_GRANULAR_PROBABILITY = 0.35
_NOISE_LOSS_WEIGHT = 2  # Nothing in pure noise can be a nucleus.
_GRANULAR_LOSS_WEIGHT = 2.5  # Granules differ only slightly from packed nuclei.
_PACKED_LAYER_COUNT = 5  # This many crops are pasted, to pack nuclei as in marrow or a lymph node.


def augment_fluorescence(
    aligned: AlignedExample,
    side: int,
    pixel_size_um: float,
    rng: np.random.Generator,
    plain_probability: float = _PLAIN_PROBABILITY,
    granular_probability: float = _GRANULAR_PROBABILITY,
    small_probability: float = _SMALL_PROBABILITY,
    noise_probability: float = _NOISE_PROBABILITY,
) -> AugmentedSample:
    """Returns a square of up to `side` label pixels of `pixel_size_um`.

    The nuclei of `aligned` must have an intensity of about 1.
    """
    spacing = pixel_size_um / aligned.pixel_size_um
    if rng.random() < small_probability:
        side = min(side, 8 * int(rng.integers(5, 16)))
    if rng.random() < plain_probability:
        return _add_overlays(_make_plain_sample(aligned, side, spacing, rng), rng, 0)
    if rng.random() < noise_probability:
        scale = sample_log_uniform(rng, 0.16, 0.7)
        intensity = camera.draw_filtered_noise(
            max(int(side * scale), 8), _NUCLEUS_DIAMETER_PX * scale, rng
        )
        return AugmentedSample(intensity, np.zeros((side, side), np.int32), _NOISE_LOSS_WEIGHT)
    if rng.random() < granular_probability:
        intensity, labels = _sample_granular_specimen(aligned, side, spacing, pixel_size_um, rng)
        counts = camera.simulate_sensor(_downsample_image(intensity, min(spacing, 1)), rng, False)
        return AugmentedSample(counts, labels, _GRANULAR_LOSS_WEIGHT)
    weight = 1.0
    if is_empty := rng.random() < _EMPTY_PROBABILITY:
        intensity = np.zeros((side, side), np.float32)
        labels = np.zeros((side, side), np.int32)
        # Small scales are favored, because noise in coarse pixels forms blobs.
        scale = sample_log_uniform(rng, 0.22, 0.45 if rng.random() < 0.4 else 1.1)
        if rng.random() < _EMPTY_GRANULAR_PROBABILITY:
            diameter_px = _NUCLEUS_DIAMETER_PX * rng.uniform(2, 4)
            intensity = clutter.draw_vesicles(side, diameter_px, rng, density_factor=3)
            weight = _GRANULAR_LOSS_WEIGHT
    else:
        intensity, labels = _sample_specimen(aligned, side, spacing, rng)
        # The camera's pixels are never finer than the source's, and are occasionally coarser.
        scale = min(spacing, 1) * (rng.uniform(0.2, 1) if rng.random() < 0.15 else 1)
    intensity, labels = _add_clutter(intensity, labels, rng, is_empty)
    intensity, labels = _simulate_optics(intensity, labels, rng, is_empty)

    counts = camera.simulate_sensor(_downsample_image(intensity, scale), rng, is_empty)
    diameter_px = _NUCLEUS_DIAMETER_PX * len(counts) / len(labels)
    if rng.random() < (0.7 if is_empty else 0.3):
        counts = camera.apply_random_filters(counts, diameter_px, rng, is_empty)
    return _add_overlays(AugmentedSample(counts, labels, weight), rng, 0.3 if is_empty else 0.1)


def _make_plain_sample(
    aligned: AlignedExample, side: int, spacing: float, rng: np.random.Generator
) -> AugmentedSample:
    intensity, labels = _sample_crop(aligned, side, spacing, rng)
    # The background is raised above zero, which the core would treat as an unscanned margin.
    intensity = intensity + sample_log_uniform(rng, 0.05, 1)
    if (choice := rng.random()) < 0.07:
        # This simulates an image that another program masked, or a noiseless synthetic one.
        intensity, labels = _remove_nuclei(intensity, labels, rng, max_mean_count=60)
        foreground = (labels > 0).astype(np.float32)
        intensity = intensity * foreground if choice < 0.025 else foreground
    intensity = _downsample_image(intensity, min(spacing, 1))
    if 0.56 < choice < 0.76:
        diameter_px = _NUCLEUS_DIAMETER_PX * len(intensity) / len(labels)
        haze = clutter.draw_haze(len(intensity), diameter_px, rng)
        intensity = intensity + haze * np.float32(rng.uniform(0.4, 1.6))
    if choice > 0.76:  # Unlike synthetic noise, a real background forms blobs when it is clipped.
        intensity = camera.subtract_background(intensity, rng)
    return AugmentedSample(intensity, labels)


def _add_overlays(
    sample: AugmentedSample, rng: np.random.Generator, annotation_probability: float
) -> AugmentedSample:
    """Randomly adds annotations, and a frame or a margin.

    A frame or a margin cuts nuclei as the image's edge does, so their visible part stays labeled.
    """
    pixels = sample.pixels
    labels = sample.labels
    side = len(pixels)
    diameter_px = _NUCLEUS_DIAMETER_PX * len(pixels) / len(labels)
    white = max(float(pixels.max()), 1) * (
        1 if rng.random() < 0.6 else sample_log_uniform(rng, 1, 30)
    )
    if rng.random() < annotation_probability:
        alpha = overlays.draw_annotations(side, diameter_px, rng)
        pixels = pixels + alpha * (white - pixels)
        labels = _occlude_labels(labels, alpha > 0.5)
    if (choice := rng.random()) < 0.17:
        if choice < 0.1:
            mask = overlays.draw_margin(side, rng)
            fill_value = 0.0
        else:
            mask = overlays.draw_frame(side, diameter_px, rng)
            fill_value = white
        pixels = np.where(mask, fill_value, pixels)
        labels = np.where(cv2.resize(mask.astype(np.float32), labels.shape) <= 0.5, labels, 0)
    return AugmentedSample(pixels.astype(np.float32), labels, sample.weight)


def _sample_specimen(
    aligned: AlignedExample, side: int, spacing: float, rng: np.random.Generator
) -> tuple[FloatImage, NDArray]:
    intensity, labels = _sample_crop(aligned, side, spacing, rng)
    if (choice := rng.random()) < 0.12:
        intensity, labels = _remove_nuclei(intensity, labels, rng)
    elif choice < 0.5:
        octaves = rng.choice([-1, 1]) * rng.uniform(0.4, 0.9) if choice < 0.22 else 0
        for _ in range(_PACKED_LAYER_COUNT if choice > 0.36 else 1):
            patch = _sample_crop(aligned, len(labels), spacing * 2**octaves, rng)
            intensity, labels = _paste_nuclei((intensity, labels), patch, rng)
    if rng.random() < 0.3:
        intensity = _retexture_nuclei(intensity, labels, rng)
    if rng.random() < 0.35:
        gains = np.exp(rng.normal(0, rng.uniform(0.1, 0.6), labels.max() + 1)).astype(np.float32)
        dilated_labels = cv2.dilate(labels.astype(np.uint16), np.ones((9, 9)))
        intensity *= blur_image(gains[np.where(labels > 0, labels, dilated_labels)], 1)
    if rng.random() < 0.2:
        gamma = np.float32(sample_log_uniform(rng, 0.75, 1.4))
        intensity = np.sign(intensity) * np.abs(intensity) ** gamma
    if rng.random() < 0.12:
        return add_mitoses(intensity, labels, 5, _NUCLEUS_DIAMETER_PX, rng)
    return intensity, labels


def _sample_granular_specimen(
    aligned: AlignedExample,
    side: int,
    spacing: float,
    pixel_size_um: float,
    rng: np.random.Generator,
) -> tuple[FloatImage, NDArray]:
    """Returns a few nuclei, often with condensed chromatin, in a cytoplasm of dimmer granules."""
    intensity, labels = _remove_nuclei(*_sample_crop(aligned, side, spacing, rng), rng)
    side = len(intensity)
    diameter_px = FLUORESCENCE_SCALES.nucleus_nm / 1000 / pixel_size_um
    noise = generate_smooth_noise(side, int(side / diameter_px * rng.uniform(3, 6)) + 2, rng) - 0.5
    intensity = intensity * (1 + noise * np.float32(rng.uniform(0, 1.8))).clip(0.15)
    if rng.random() < 0.6:
        mitosis_count = int(rng.integers(1, 3 + int((side / diameter_px) ** 2) // 9))
        intensity, labels = add_mitoses(
            np.zeros_like(intensity),
            np.zeros_like(labels),
            mitosis_count,
            min(diameter_px, side),
            rng,
        )
    nuclear_mask = blur_image(dilate_mask(labels > 0).astype(np.float32), rng.uniform(2, 8))
    draw_granules = clutter.draw_vesicles if rng.random() < 0.7 else clutter.draw_granules
    granules = draw_granules(side, min(diameter_px, side), rng) * sample_log_uniform(rng, 0.2, 0.8)
    return intensity + granules * (1 - nuclear_mask) + sample_log_uniform(rng, 0.03, 0.5), labels


def _downsample_image(intensity: FloatImage, scale: float) -> FloatImage:
    side = max(int(len(intensity) * np.clip(scale, 0.18, 1)), 8)
    return cv2.resize(intensity, (side, side), interpolation=cv2.INTER_AREA)


def _occlude_labels(labels: NDArray, mask: NDArray[np.bool_]) -> NDArray:
    """Removes mostly occluded nuclei and trims partly occluded ones. Other labels stay intact."""
    mask = cv2.resize(mask.astype(np.float32), labels.shape) > 0.5
    fractions = np.bincount(labels.ravel(), mask.ravel()) / np.bincount(labels.ravel()).clip(1)
    is_trimmed = mask & (fractions > 0.2)[labels]
    return np.where((fractions < 0.75)[labels] & ~is_trimmed, labels, 0)


def _sample_crop(
    aligned: AlignedExample, side: int, spacing: float, rng: np.random.Generator
) -> tuple[FloatImage, NDArray]:
    """Returns a square of up to `side` pixels, each `spacing` source pixels wide.

    The square shrinks to fit inside the source, because mirroring at the edge would join each cut
    nucleus to its reflection.
    """
    intensity = aligned.example.pixels
    labels = aligned.example.labels
    source_size = np.array(labels.shape[::-1])
    if source_size.min() / spacing > 1.1 * side or rng.random() < 0.25:
        angle = rng.uniform(0, 2 * np.pi)
    else:
        angle = rng.integers(4) * np.pi / 2
    matrix = spacing * make_rotation(angle, rng, sample_log_uniform(rng, 0.82, 1.22))
    extent = np.abs(matrix).sum(axis=1)
    side = int(np.clip((source_size / extent).min() // 8 * 8, min(_MIN_CROP_SIDE_PX, side), side))
    inset = np.minimum(extent * side, source_size) / 2
    center = rng.uniform(inset, source_size - inset + 1e-9) - 0.5
    shift = center - matrix @ np.full(2, (side - 1) / 2)
    crop_labels = warp_labels(labels, matrix, shift, side)
    if (kernel_side := int(spacing * 0.9)) > 1:
        intensity = cv2.blur(intensity, (kernel_side, kernel_side))
        shift = shift + (kernel_side + 1) % 2 / 2
    return warp_image(intensity, matrix, shift, (side, side), cv2.INTER_CUBIC), crop_labels


def _mask_background(intensity: FloatImage, labels: NDArray) -> FloatImage:
    return intensity * blur_image(dilate_mask(labels > 0).astype(np.float32), 1.5)


def _remove_nuclei(
    intensity: FloatImage, labels: NDArray, rng: np.random.Generator, max_mean_count: int = 5
) -> tuple[FloatImage, NDArray]:
    """Keeps only a few nuclei, chosen among those that touch no other nucleus."""
    id_count = labels.max() + 1
    is_kept = rng.random(id_count) < rng.uniform(1, max_mean_count) / id_count
    is_kept[labels[find_contacts(labels, 5)]] = False
    kept_labels = np.where(is_kept[labels], labels, 0)
    return _mask_background(intensity, kept_labels), kept_labels


def _paste_nuclei(
    base: tuple[FloatImage, NDArray], patch: tuple[FloatImage, NDArray], rng: np.random.Generator
) -> tuple[FloatImage, NDArray]:
    """Adds those nuclei of `patch` that overlap the nuclei of `base` only slightly."""
    intensity, labels = base
    patch_intensity, patch_labels = patch
    if padding := len(intensity) - len(patch_intensity):
        edge_ids = np.concatenate([patch_labels[[0, -1]].ravel(), patch_labels[:, [0, -1]].ravel()])
        patch_labels = np.where(np.isin(patch_labels, edge_ids), 0, patch_labels)
        offset = rng.integers(padding + 1, size=2)
        pad_widths = np.c_[offset, padding - offset]
        patch_intensity = np.pad(patch_intensity, pad_widths)
        patch_labels = np.pad(patch_labels, pad_widths)
    areas = np.bincount(patch_labels.ravel()).clip(1)
    overlaps = np.bincount(patch_labels.ravel(), labels.ravel() > 0) / areas
    added_labels = np.where((overlaps < rng.uniform(0.05, 0.3))[patch_labels], patch_labels, 0)
    alpha = blur_image((patch_labels == added_labels).astype(np.float32), 1)
    added_intensity = _mask_background(patch_intensity, added_labels) * alpha
    is_deeper = compute_edge_distance(added_labels) > compute_edge_distance(labels)
    merged_labels = np.where((added_labels > 0) & is_deeper, added_labels + labels.max(), labels)
    overlap_intensity = rng.uniform(0, 0.7) * np.minimum(intensity, added_intensity).clip(0)
    return np.maximum(intensity, added_intensity) + overlap_intensity, merged_labels


def _retexture_nuclei(
    intensity: FloatImage, labels: NDArray, rng: np.random.Generator
) -> FloatImage:
    """Adds bright chromocenters, dark nucleoli, or a hollow center."""
    side = len(labels)
    distance = compute_edge_distance(labels)
    interior = (distance / 3 - 0.3).clip(0, 1)
    noise = generate_smooth_noise(side, int(side / rng.uniform(2.5, 7)) + 2, rng)
    spots = noise.clip(0, 1) ** 4 - 0.2
    fading = (distance / rng.uniform(3, 7) - 0.5).clip(0, 1) * rng.uniform(-0.4, 0.5)
    return intensity * (1 + interior * spots * rng.uniform(-0.8, 1.2) - fading).astype(np.float32)


def _add_clutter(
    intensity: FloatImage, labels: NDArray, rng: np.random.Generator, is_empty: bool
) -> tuple[FloatImage, NDArray]:
    side = len(intensity)
    if rng.random() < 0.15:
        intensity = intensity + clutter.draw_specks(side, _NUCLEUS_DIAMETER_PX, rng)
    if rng.random() < 0.07:
        fibers = clutter.draw_fibers(side, _NUCLEUS_DIAMETER_PX, rng)
        intensity = intensity + fibers
        labels = _occlude_labels(labels, fibers > 2)
    if rng.random() < 0.1:
        debris = clutter.draw_debris(side, _NUCLEUS_DIAMETER_PX, rng, labels.max() < 8)
        debris = debris * sample_log_uniform(rng, 8, 300)
        intensity = intensity + debris
        labels = _occlude_labels(labels, debris > 3)
    if rng.random() < (0.2 if is_empty else 0.12):
        alpha = 1 - blur_image((labels > 0).astype(np.float32), 3) * np.float32(rng.random())
        granules = clutter.draw_granules(side, _NUCLEUS_DIAMETER_PX, rng)
        intensity = intensity + granules * alpha * sample_log_uniform(rng, 0.15, 0.9)
    return intensity, labels


def _simulate_optics(
    intensity: FloatImage, labels: NDArray, rng: np.random.Generator, is_empty: bool
) -> tuple[FloatImage, NDArray]:
    side = len(intensity)
    if rng.random() < 0.25:
        intensity = blur_image(intensity, rng.uniform(0.6, 2.2))
    if rng.random() < 0.3:  # Out-of-focus planes add a glow.
        downsampled = cv2.resize(
            intensity.clip(max=4), (side // 4,) * 2, interpolation=cv2.INTER_AREA
        )
        glow = cv2.resize(blur_image(downsampled, rng.uniform(1.5, 5)), (side, side))
        intensity = intensity + glow * rng.uniform(0.1, 0.9)
    if rng.random() < (0.25 if is_empty else 0.45):
        haze = clutter.draw_haze(side, _NUCLEUS_DIAMETER_PX, rng)
        intensity = intensity + haze * 3 * rng.random() ** 2
    intensity = intensity + sample_log_uniform(rng, 0.02, 2.5)
    if rng.random() < (0.2 if is_empty else 0.4):
        shading = generate_smooth_noise(side, int(rng.integers(2, 4)), rng).clip(0, 1)
        intensity *= 1 - shading * np.float32(rng.uniform(0.2, 0.85))
    if rng.random() < (0.17 if is_empty else 0.04):
        transmission = clutter.draw_field_stop(side, _NUCLEUS_DIAMETER_PX, rng)
        intensity = intensity * (
            transmission + sample_log_uniform(rng, 0.003, 0.1) * (1 - transmission)
        )
        labels = _occlude_labels(labels, transmission < 0.4)
    return intensity, labels
