"""NS-GUSL's preprocessing and augmentation: monochrome patches of the hematoxylin image."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from greenseg import _core
from greenseg.model_format.codec import encode_model
from greenseg.model_format.graph import INT8_VALUES, MapArrays
from greenseg.model_format.model_spec import ModelSpec, Preprocessor
from greenseg.threads import map_parallel
from greenseg.train.augment.transforms import blur_image, make_rotation, warp_image
from greenseg.train.data.alignment import AlignedExample
from greenseg.train.data.targets import find_contacts

# These are the standard reference values of Macenko's method.
_REFERENCE_WHITE_LEVEL = 240
_REFERENCE_MAX_HEMATOXYLIN = 1.9705
_CONTACT_GAP_PX = 2  # The mask has this much background on either side where two nuclei touch.


@dataclass(frozen=True)
class Patches:
    """Patches in image order, so that the two halves of a sample set share at most one image."""

    input_maps: list[MapArrays]
    masks: list[NDArray[np.float16]]
    is_augmented: list[bool]


def extract_hematoxylin(
    aligned_examples: Sequence[AlignedExample], spec: ModelSpec
) -> list[tuple[NDArray, NDArray]]:
    """Returns each image's normalized hematoxylin at the working scale, and its registered mask."""
    model = _core.Model(encode_model(ModelSpec(scales=spec.scales)))

    def normalize_image(index: int) -> tuple[NDArray, NDArray]:
        aligned = aligned_examples[index]
        calibration = _core.Calibration(pixel_nm=1000 * aligned.pixel_size_um)
        (hematoxylin, *_), placement = _core.compute_input_maps(
            model, aligned.example.pixels, calibration
        )
        step = placement.step_x
        shift = (step - 1) / 2 + aligned.offset
        labels = aligned.example.labels
        mask = ((labels > 0) & ~find_contacts(labels, _CONTACT_GAP_PX)).astype(np.float32)
        size = hematoxylin.shape[::-1]
        return hematoxylin, warp_image(mask, step * np.eye(2), shift, size, cv2.INTER_LINEAR)

    return list(map_parallel(normalize_image, len(aligned_examples)))


def make_monochrome_table(hematoxylin_maps: list[NDArray]) -> NDArray[np.int8]:
    """Returns the first principal component of the reference color of each hematoxylin level."""
    concentration_per_level = _REFERENCE_MAX_HEMATOXYLIN / _core.STAIN_SPAN
    concentrations = (INT8_VALUES - _core.ZERO_LEVEL).clip(0) * concentration_per_level
    colors = _REFERENCE_WHITE_LEVEL * np.exp(
        -np.outer(concentrations, Preprocessor("stains").params["haematoxylin"]) / 1000
    )
    histogram = sum(
        np.bincount(values.ravel().astype(int) + 128, minlength=256) for values in hematoxylin_maps
    )
    component = np.linalg.eigh(np.cov(colors.T, fweights=np.add(histogram, 1)))[1][:, -1]
    projection = colors @ np.abs(component)
    return np.round(240 * (projection - projection.min()) / np.ptp(projection) - 120).astype(
        np.int8
    )


def make_patches(
    images: list[tuple[NDArray, NDArray]],
    side: int,
    overlap: int,
    copy_count: int,
    rng: np.random.Generator,
) -> Patches:
    """Cuts (monochrome, mask) pairs into patches, each with `copy_count` augmented copies."""

    def get_patch_starts(length: int) -> list[int]:
        spans = _core.compute_patch_spans(length, side, overlap)
        return [start for start, end in spans if start == 0 or end - start == side]

    patches = Patches([], [], [])
    for monochrome, mask in images:
        intensity = monochrome + np.float32(128)
        y_starts, x_starts = map(get_patch_starts, monochrome.shape)
        for corner in np.array([(x, y) for y in y_starts for x in x_starts]):
            for copy_index in range(1 + copy_count):
                is_augmented = copy_index > 0
                matrix = (
                    make_rotation(rng.uniform(0, 2 * np.pi), rng) if is_augmented else np.eye(2)
                )
                shift = corner + side / 2 - matrix @ [side / 2, side / 2]
                patch = warp_image(intensity, matrix, shift, (side, side), cv2.INTER_CUBIC)
                if is_augmented:
                    patch = _jitter_intensity(patch, rng)
                patch_mask = warp_image(mask, matrix, shift, (side, side), cv2.INTER_LINEAR)
                patches.input_maps.append([(patch.round().clip(0, 255) - 128).astype(np.int8)])
                patches.masks.append(patch_mask.astype(np.float16))
                patches.is_augmented.append(is_augmented)
    return patches


def _jitter_intensity(patch: NDArray, rng: np.random.Generator) -> NDArray:
    """Varies gamma, contrast, brightness and blur."""
    patch = 255 * (patch.clip(0) / 255) ** np.exp(rng.uniform(-0.45, 0.3))
    contrast = np.exp(rng.uniform(-0.5, 0.2))
    patch = patch.mean() + (patch - patch.mean()) * contrast + rng.uniform(-20, 20)
    return blur_image(patch, rng.uniform(0.5, 2)) if rng.random() < 0.6 else patch
