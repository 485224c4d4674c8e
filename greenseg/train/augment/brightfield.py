"""Augments bright-field images with stains, artifacts, coarse pixels and poor illumination."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from greenseg.train.augment import brightfield_artifacts as artifacts
from greenseg.train.augment import brightfield_camera as camera
from greenseg.train.augment import brightfield_overlays as overlays
from greenseg.train.augment.acellular import draw_keratin, draw_stroma, inpaint_nuclei
from greenseg.train.augment.h_and_e import (
    DENSITY_TABLE,
    composite_tissue,
    jitter_colors,
    jitter_stains,
    remove_nuclei,
    sample_crop,
    sample_varied_tissue,
)
from greenseg.train.augment.immunostains import simulate_immunostain
from greenseg.train.augment.transforms import AugmentedSample, FloatImage, sample_log_uniform
from greenseg.train.data.alignment import AlignedExample

# The artifacts that most resemble nuclei are repeated, so that they are sampled more often.
_ARTIFACTS = (
    *[artifacts.add_dust] * 4,
    *[artifacts.add_ink] * 3,
    artifacts.add_hairs,
    artifacts.add_bubbles,
    artifacts.add_fold,
)
_OVERLAYS = (overlays.add_captions, overlays.add_field_stop, overlays.add_margin)
_MIN_VISIBLE_FRACTION = 0.25  # A partly occluded nucleus keeps its label above this fraction.
_COARSE_PIXEL_SIZE_RANGE_UM = (0.5, 1.2)
_MAX_DOWNSAMPLE_FACTOR = 7  # The core rejects pixels that are much coarser than this.

# These are probabilities among the samples that are not plain. The remainder is restained tissue.
_BACKGROUND_PROBABILITY = 0.06
_NOISY_BACKGROUND_PROBABILITY = 0.04
_SYNTHETIC_STROMA_PROBABILITY = 0.11
_INPAINTED_STROMA_PROBABILITY = 0.05
# These apply to the samples with tissue. Plain samples have neither artifacts nor overlays.
_COARSE_PROBABILITY = 0.24
_TISSUE_MEAN_ARTIFACT_COUNT = 0.15
_TISSUE_OVERLAY_PROBABILITY = 0.3
# These apply to the samples of blank background.
_BACKGROUND_MEAN_ARTIFACT_COUNT = 1.3
_BACKGROUND_OVERLAY_PROBABILITY = 0.5
# These are probabilities among the samples of restained tissue.
_IMMUNOSTAIN_PROBABILITY = 0.07
_COLOR_JITTER_PROBABILITY = 0.4
# A synthetic sample certainly has no nucleus, so its errors get a higher loss weight. That is as
# effective as more such samples would be, and leaves the sample budget to real tissue.
_EMPTY_LOSS_WEIGHT = 5

#: Takes optical densities, labels, the pixel size in um and a generator. Returns new densities.
StainTransform = Callable[[FloatImage, NDArray, float, np.random.Generator], FloatImage]


def _restain_h_and_e(
    density: FloatImage, labels: NDArray, pixel_size_um: float, rng: np.random.Generator
) -> FloatImage:
    if labels.any() and rng.random() < _IMMUNOSTAIN_PROBABILITY:
        return simulate_immunostain(density, labels, pixel_size_um, rng)
    if rng.random() < (0.8 if labels.any() else 0.35):
        density = jitter_stains(density, rng)
    if labels.any() and rng.random() < _COLOR_JITTER_PROBABILITY:
        density = jitter_colors(density, rng)
    return density


def augment_h_and_e(
    aligned: AlignedExample,
    side: int,
    pixel_size_um: float,
    rng: np.random.Generator,
    plain_probability: float = 0.45,
    stain_transform: StainTransform = _restain_h_and_e,
) -> AugmentedSample:
    """Returns a square of `side` label pixels of `pixel_size_um`. Its image may be coarser.

    With `plain_probability`, the sample is plain: it keeps the appearance of `aligned`.
    """
    image_side = _sample_image_side(side, pixel_size_um, rng)
    if rng.random() < plain_probability:
        rgb, labels = sample_crop(aligned, side, pixel_size_um, rng)
        return AugmentedSample(camera.downsample_image(rgb, image_side, rng), labels)

    choice = rng.random()
    empty_labels = np.zeros((side, side), np.int32)
    if (choice := choice - _BACKGROUND_PROBABILITY) < 0:
        density = np.zeros((side, side, 3), np.float32)
        rgb, labels = _simulate_acquisition(
            density,
            empty_labels,
            side,
            _BACKGROUND_MEAN_ARTIFACT_COUNT,
            _BACKGROUND_OVERLAY_PROBABILITY,
            rng,
        )
        return AugmentedSample(rgb, labels, _EMPTY_LOSS_WEIGHT)
    if (choice := choice - _NOISY_BACKGROUND_PROBABILITY) < 0:
        return AugmentedSample(
            camera.draw_noisy_background(side, rng), empty_labels, _EMPTY_LOSS_WEIGHT
        )
    is_synthetic = choice < _SYNTHETIC_STROMA_PROBABILITY
    if choice < _SYNTHETIC_STROMA_PROBABILITY + _INPAINTED_STROMA_PROBABILITY:
        density, labels = _sample_acellular_tissue(aligned, side, pixel_size_um, is_synthetic, rng)
    else:
        density, labels = _sample_cellular_tissue(aligned, side, pixel_size_um, rng)
    density = stain_transform(density, labels, pixel_size_um, rng)
    weight = _EMPTY_LOSS_WEIGHT if is_synthetic and not labels.any() else 1
    rgb, labels = _simulate_acquisition(
        density, labels, image_side, _TISSUE_MEAN_ARTIFACT_COUNT, _TISSUE_OVERLAY_PROBABILITY, rng
    )
    return AugmentedSample(rgb, labels, weight)


def augment_for_scale_estimator(
    aligned: AlignedExample, side: int, pixel_size_um: float, rng: np.random.Generator
) -> AugmentedSample:
    """Returns a sample for the scale estimator, often with faint staining.

    Without faint nuclei in its training set, the estimator predicts the scale of their chromatin.
    """
    if rng.random() < 0.55:
        return augment_h_and_e(aligned, side, pixel_size_um, rng, plain_probability=0.2)
    rgb, labels = sample_crop(aligned, side, pixel_size_um, rng)
    density = cv2.LUT(rgb, DENSITY_TABLE) * np.float32(sample_log_uniform(rng, 0.2, 0.8))
    if rng.random() < 0.4:
        density = jitter_stains(density, rng) * np.float32(1.6)
    return AugmentedSample((rng.uniform(215, 255) * cv2.exp(-density)).astype(np.uint8), labels)


def augment_immunostain(
    aligned: AlignedExample,
    side: int,
    pixel_size_um: float,
    rng: np.random.Generator,
    plain_probability: float = 0.45,
) -> AugmentedSample:
    """Returns an IHC sample. H&E is always restained, whereas real IHC only gets color jitter."""
    if not aligned.has_eosin:
        return augment_h_and_e(
            aligned,
            side,
            pixel_size_um,
            rng,
            plain_probability,
            lambda density, *_: jitter_colors(density, rng),
        )
    if rng.random() > plain_probability:
        return augment_h_and_e(aligned, side, pixel_size_um, rng, 0, simulate_immunostain)
    rgb, labels = sample_crop(aligned, side, pixel_size_um, rng)
    density = simulate_immunostain(cv2.LUT(rgb, DENSITY_TABLE), labels, pixel_size_um, rng)
    image_side = _sample_image_side(side, pixel_size_um, rng)
    intensity = rng.uniform(232, 255) * cv2.exp(-density)
    return AugmentedSample(camera.simulate_sensor(intensity, image_side, rng), labels)


def _sample_image_side(side: int, pixel_size_um: float, rng: np.random.Generator) -> int:
    if rng.random() >= _COARSE_PROBABILITY:
        return side
    image_side = round(side * pixel_size_um / sample_log_uniform(rng, *_COARSE_PIXEL_SIZE_RANGE_UM))
    return min(max(image_side, side // _MAX_DOWNSAMPLE_FACTOR), side)


def _simulate_acquisition(
    density: FloatImage,
    labels: NDArray,
    image_side: int,
    mean_artifact_count: float,
    overlay_probability: float,
    rng: np.random.Generator,
) -> tuple[NDArray[np.uint8], NDArray]:
    """Returns an RGB image of `image_side` pixels, and the labels that remain visible in it."""
    occluded = np.zeros(labels.shape, bool)
    for _ in range(rng.binomial(2, mean_artifact_count / 2)):
        density, artifact_mask = _ARTIFACTS[rng.integers(len(_ARTIFACTS))](density, rng)
        occluded |= artifact_mask
    intensity = camera.simulate_optics(density, image_side == len(labels), rng)
    if rng.random() < overlay_probability:
        # On a blank background only a caption can cause a false positive. The edge of a field stop
        # or margin matters only to nuclei beside it.
        add_overlay = _OVERLAYS[rng.integers(len(_OVERLAYS))]
        if not labels.any() and rng.random() < 0.6:
            add_overlay = overlays.add_captions
        intensity, overlay_mask = add_overlay(intensity, rng)
        occluded |= overlay_mask
    if occluded.any():
        visible_areas = np.bincount(labels.ravel(), ~occluded.ravel())
        is_visible = visible_areas > _MIN_VISIBLE_FRACTION * np.bincount(labels.ravel())
        labels = np.where(is_visible[labels] & ~occluded, labels, 0)
    return camera.simulate_sensor(intensity, image_side, rng), labels


def _sample_cellular_tissue(
    aligned: AlignedExample, side: int, pixel_size_um: float, rng: np.random.Generator
) -> tuple[FloatImage, NDArray]:
    density, labels = sample_varied_tissue(aligned, side, pixel_size_um, rng)
    if (choice := rng.random()) < 0.07:
        background = np.zeros_like(density), np.zeros_like(labels)
        return composite_tissue((density, labels), background, rng.uniform(0.3, 0.9), rng)
    if choice < 0.14:
        return remove_nuclei(density, labels, rng.uniform(0, 0.55) ** 2, pixel_size_um, rng)
    if choice < 0.37:
        # Large pale nuclei lie beside ordinary ones, as in a tumor with lymphocytes.
        patch_density, patch_labels = sample_varied_tissue(
            aligned, side, pixel_size_um / rng.uniform(1, 1.5), rng
        )
        pale_patch = patch_density * np.float32(rng.uniform(0.45, 0.95)), patch_labels
        return composite_tissue((density, labels), pale_patch, rng.uniform(0.3, 0.85), rng)
    return density, labels


def _sample_acellular_tissue(
    aligned: AlignedExample,
    side: int,
    pixel_size_um: float,
    is_synthetic: bool,
    rng: np.random.Generator,
) -> tuple[FloatImage, NDArray]:
    rgb, labels = sample_crop(aligned, side, pixel_size_um, rng)
    tissue_density = cv2.LUT(rgb, DENSITY_TABLE)
    # Crowded nuclei leave too little tissue to inpaint from.
    use_inpainting = not is_synthetic and np.mean(labels > 0) < 0.22
    draw_material = draw_keratin if rng.random() < 0.12 else draw_stroma
    if use_inpainting:
        density = inpaint_nuclei(tissue_density, labels, rng)
    else:
        density = draw_material(side, rng)
    acellular = density, np.zeros_like(labels)
    if rng.random() < 0.3:
        return composite_tissue((tissue_density, labels), acellular, rng.uniform(0.5, 0.9), rng)
    return acellular
