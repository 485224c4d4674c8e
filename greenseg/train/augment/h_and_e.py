"""Varies the stains, the nuclei and the cellularity of H&E tissue, in optical density."""

import cv2
import numpy as np
from numpy.typing import NDArray

from greenseg.model_format.model_spec import Preprocessor
from greenseg.train.augment.transforms import (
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
from greenseg.train.data.targets import compute_edge_distance

#: The core's stain vectors, as (R, G, B) optical densities. It stores them in thousandths.
HEMATOXYLIN, EOSIN = (
    np.array(Preprocessor("local stains").params[key]) / 1000 for key in ("haematoxylin", "eosin")
)
#: The optical density of each 8-bit intensity.
DENSITY_TABLE = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)


def sample_crop(
    aligned: AlignedExample, side: int, pixel_size_um: float, rng: np.random.Generator
) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """Returns a rotated, mirrored and stretched square of `side` pixels of `pixel_size_um`."""
    example = aligned.example
    spacing = pixel_size_um / aligned.pixel_size_um
    angle = rng.uniform(0, 2 * np.pi)
    stretch = sample_log_uniform(rng, 0.88, 1.14)
    matrix = spacing * make_rotation(angle, rng, stretch)
    source_size = np.array(example.labels.shape[::-1])
    inset = np.minimum(0.4 * side * spacing, source_size / 2)
    shift = rng.uniform(inset, source_size - inset) - matrix @ [side / 2, side / 2]
    rgb = blur_image(example.pixels, 0.35 * spacing) if spacing > 1.5 else example.pixels
    labels = warp_labels(example.labels, matrix, shift + aligned.offset, side)
    return warp_image(rgb, matrix, shift, (side, side), cv2.INTER_CUBIC), labels


def sample_varied_tissue(
    aligned: AlignedExample, side: int, pixel_size_um: float, rng: np.random.Generator
) -> tuple[FloatImage, NDArray]:
    """Returns the densities and labels of a crop whose nuclei may be retextured or faded."""
    rgb, labels = sample_crop(aligned, side, pixel_size_um, rng)
    density = cv2.LUT(rgb, DENSITY_TABLE)
    if rng.random() < 0.3:
        density = _retexture_nuclei(density, labels, pixel_size_um, rng)
    if rng.random() < 0.4:
        density = _fade_nuclei(density, labels, pixel_size_um, rng)
    return density, labels


def _retexture_nuclei(
    density: FloatImage, labels: NDArray, pixel_size_um: float, rng: np.random.Generator
) -> FloatImage:
    """Smooths or coarsens the chromatin, which varies with fixation and cell type."""
    interior = (compute_edge_distance(labels) * pixel_size_um / 0.6 - 0.5).clip(0, 1)[..., None]
    detail = density - blur_image(density, 0.5 / pixel_size_um)
    grid_side = int(len(labels) * pixel_size_um / rng.uniform(0.6, 1.5)) + 2
    noise = generate_smooth_noise(len(labels), grid_side, rng)
    speckle = density * ((noise**3 - 0.23) * np.float32(rng.uniform(0, 0.9)))[..., None]
    return density + interior * (detail * np.float32(rng.uniform(-0.9, 0.6)) + speckle)


def _estimate_background(density: FloatImage, mask: NDArray, pixel_size_um: float) -> FloatImage:
    """Returns the smoothed density of the pixels outside `mask`, interpolated under the mask."""
    side = len(mask)
    weights = (~mask).astype(np.float32)

    def smooth_image(values: FloatImage) -> FloatImage:
        downsampled = cv2.resize(values, (side // 8,) * 2, interpolation=cv2.INTER_AREA)
        return cv2.resize(blur_image(downsampled, 0.4 / pixel_size_um), (side, side))

    return smooth_image(density * weights[..., None]) / (smooth_image(weights)[..., None] + 1e-3)


def remove_nuclei(
    density: FloatImage,
    labels: NDArray,
    keep_fraction: float,
    pixel_size_um: float,
    rng: np.random.Generator,
) -> tuple[FloatImage, NDArray]:
    """Inpaints all but about `keep_fraction` of the nuclei, to simulate sparse tissue."""
    nuclear_mask = dilate_mask(labels > 0)
    background = _estimate_background(density, nuclear_mask, pixel_size_um)
    texture = np.where(nuclear_mask[..., None], 0, density - background)
    texture = np.roll(texture, rng.integers(30, 90, 2), (0, 1))
    is_kept = rng.random(labels.max() + 1) < keep_fraction
    labels = np.where(is_kept[labels], labels, 0)
    removed_mask = nuclear_mask & ~dilate_mask(labels > 0)
    alpha = blur_image(removed_mask.astype(np.float32), 1.2)[..., None]
    return density + alpha * (background + texture - density), labels


def _fade_nuclei(
    density: FloatImage, labels: NDArray, pixel_size_um: float, rng: np.random.Generator
) -> FloatImage:
    """Makes some nuclei pale and some hollow, like vesicular nuclei, and keeps their texture."""
    id_count = labels.max() + 1
    background = _estimate_background(density, labels > 0, pixel_size_um)
    is_selected = rng.random(id_count) < rng.uniform(0.3, 1)

    def sample_fading(max_fading: float) -> NDArray[np.float32]:
        return np.where(is_selected, rng.uniform(0, max_fading, id_count), 0).astype(np.float32)

    uniform_fading = sample_fading(rng.uniform(0.1, 0.6))
    interior_fading = sample_fading(rng.uniform(0, 0.9))
    uniform_fading[0] = 0
    interior = (compute_edge_distance(labels) * pixel_size_um / rng.uniform(0.5, 1) - 1).clip(0, 1)
    fading = 1 - (1 - uniform_fading[labels]) * (1 - interior_fading[labels] * interior)
    alpha = blur_image(fading, 1.5)[..., None]
    return density + alpha * (background * rng.uniform(0.7, 1) - density)


def composite_tissue(
    base: tuple[FloatImage, NDArray],
    patch: tuple[FloatImage, NDArray],
    patch_fraction: float,
    rng: np.random.Generator,
) -> tuple[FloatImage, NDArray]:
    """Replaces about `patch_fraction` of `base` with `patch`. Both are (density, labels) pairs.

    The seam cuts no nucleus of `base`.
    """
    base_density, base_labels = base
    patch_density, patch_labels = patch
    noise = generate_smooth_noise(len(base_labels), int(rng.integers(3, 7)), rng)
    base_mask = noise > np.quantile(noise[::8, ::8], patch_fraction)
    kept_labels = _select_objects(base_labels, base_mask)
    is_kept = kept_labels > 0
    dropped_mask = dilate_mask(base_labels != kept_labels)
    base_mask = ((base_mask | dilate_mask(is_kept)) & ~dropped_mask) | is_kept
    added_labels = _select_objects(patch_labels, ~base_mask)
    base_mask = (base_mask & ~dilate_mask(added_labels > 0)) | is_kept
    alpha = blur_image(base_mask.astype(np.float32), 1.5)[..., None]
    labels = np.where(
        ~base_mask & (patch_labels > 0), patch_labels + kept_labels.max(), kept_labels
    )
    return patch_density + alpha * (base_density - patch_density), labels


def _select_objects(labels: NDArray, mask: NDArray) -> NDArray:
    """Returns the labels of the objects that have more than half of their area inside `mask`."""
    is_inside = np.bincount(labels.ravel(), mask.ravel()) > np.bincount(labels.ravel()) / 2
    return np.where(is_inside[labels], labels, 0)


def jitter_stains(density: FloatImage, rng: np.random.Generator) -> FloatImage:
    """Varies the hue and the strength of the two stains."""
    stains = np.array([HEMATOXYLIN, EOSIN])
    basis = np.vstack([stains, np.cross(*stains)])
    new_stains = np.abs(stains + rng.normal(0, 0.08, (2, 3)))
    strengths = np.diag([sample_log_uniform(rng, 0.65, 1.3), sample_log_uniform(rng, 0.45, 1.6)])
    strengths += [[0, rng.uniform(-0.05, 0.3)], [rng.uniform(-0.08, 0.2), 0]]
    new_basis = np.vstack([strengths @ new_stains, basis[2] * rng.uniform(0.5, 1.3)])
    remixed = cv2.transform(density, (np.linalg.inv(basis) @ new_basis).T)
    return cv2.pow(remixed.clip(1e-4), sample_log_uniform(rng, 0.8, 1.25)) * sample_log_uniform(
        rng, 0.25, 1.25
    )


def jitter_colors(density: FloatImage, rng: np.random.Generator) -> FloatImage:
    """Varies the saturation and the channel gains, to simulate another camera.

    The core's stain vectors are fixed, so the forests must be trained on every likely hue.
    """
    saturation = rng.uniform(0.4, 1.25)
    gains = np.exp(rng.uniform([-0.45, -0.1, -0.3], [0.35, 0.1, 0.25]))
    mixing_matrix = saturation * np.eye(3) + (1 - saturation) / 3
    return cv2.transform(density, gains[:, None] * mixing_matrix)
