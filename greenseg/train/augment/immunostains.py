"""Simulates immunohistochemistry from H&E: a hematoxylin counterstain, no eosin, and brown DAB.

The stain follows the image's chromatin wherever possible. If it followed the labels, the forests
would learn that any sharply bounded patch of color is a nucleus.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from greenseg.train.augment.h_and_e import EOSIN, HEMATOXYLIN
from greenseg.train.augment.transforms import (
    FloatImage,
    blur_image,
    generate_texture,
    sample_log_uniform,
)

_DAB = np.array([0.269, 0.568, 0.778])  # Ruifrok's stain vector
_UNMIXING_MATRIX = np.linalg.pinv(np.array([HEMATOXYLIN, EOSIN]).T)
_CELL_DIAMETER_UM = 11  # of a cell whose nucleus lies outside the section


@dataclass(frozen=True)
class Tissue:
    """The stain-independent structure of a section, estimated from an H&E image."""

    chromatin: FloatImage  # about 1 in a nucleus, and near 0 elsewhere
    protein: FloatImage  # about 1 in cytoplasm and stroma, and 0 on the background
    nuclear_mask: FloatImage  # 1 inside a nucleus, with a soft and deliberately distorted edge
    labels: NDArray
    pixel_size_um: float

    @classmethod
    def from_density(
        cls, density: FloatImage, labels: NDArray, pixel_size_um: float, rng: np.random.Generator
    ) -> "Tissue":
        foreground = labels > 0
        stains = cv2.transform((density - np.float32(0.05)).clip(0), _UNMIXING_MATRIX)
        hematoxylin, eosin = (
            blur_image(stains[..., index], 0.12 / pixel_size_um).clip(0) for index in (0, 1)
        )
        eosin = np.maximum(eosin, np.float32(0.4) * (density[..., 1] - np.float32(0.07)).clip(0, 1))
        protein = eosin / np.float32(max(np.quantile(eosin[::4, ::4], 0.65), 0.2))
        median_hematoxylin = np.median(hematoxylin[foreground]) if foreground.any() else 1
        nuclear_mask = _distort_image(foreground.astype(np.float32), pixel_size_um, rng)
        nuclear_mask = blur_image(nuclear_mask, 0.4 / pixel_size_um)
        chromatin = hematoxylin / np.float32(max(median_hematoxylin, 0.5))
        return cls(chromatin, protein.clip(0, 1.4), nuclear_mask, labels, pixel_size_um)

    def generate_noise(self, sigma_um: float, rng: np.random.Generator) -> FloatImage:
        return generate_texture(len(self.labels), max(sigma_um / self.pixel_size_um, 0.6), rng)


def _distort_image(image: FloatImage, pixel_size_um: float, rng: np.random.Generator) -> FloatImage:
    side = len(image)
    y, x = (
        axis + generate_texture(side, 1.5 / pixel_size_um, rng) * np.float32(0.35 / pixel_size_um)
        for axis in np.mgrid[:side, :side].astype(np.float32)
    )
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def simulate_immunostain(
    density: FloatImage, labels: NDArray, pixel_size_um: float, rng: np.random.Generator
) -> FloatImage:
    """Returns the densities of a nuclear, cytoplasmic or membranous marker, or a combination."""
    tissue = Tissue.from_density(density, labels, pixel_size_um, rng)
    choice = rng.random()
    hematoxylin = _simulate_counterstain(tissue, rng)
    dab = tissue.protein * np.float32(0.15 * rng.random() ** 3)
    if choice < 0.42:
        is_positive = rng.random(labels.max() + 1) < rng.uniform(-0.05, 1)
        hematoxylin, nuclear_dab = _simulate_nuclear_marker(
            tissue, hematoxylin, is_positive, sample_log_uniform(rng, 0.4, 2.8), rng
        )
        dab += nuclear_dab * _sample_expression_mask(tissue, 0.2, rng)
    if 0.38 < choice < 0.75:
        dab += _simulate_cell_marker(tissue, rng)
    if 0.65 < choice < 0.93:  # DAB replaces the eosin, which preserves the tissue's texture.
        expression_mask = _sample_expression_mask(tissue, 0.7, rng)
        dab += tissue.protein**2 * expression_mask * sample_log_uniform(rng, 0.15, 1.2)
    return _mix_stains(hematoxylin, dab, rng)


def _simulate_counterstain(tissue: Tissue, rng: np.random.Generator) -> FloatImage:
    """Antigen retrieval leaves nuclei paler than in H&E, and often clear except for their rims."""
    pixel_size_um = tissue.pixel_size_um
    id_count = tissue.labels.max() + 1
    hematoxylin = cv2.pow(tissue.chromatin, rng.uniform(0.9, 1.3))
    hematoxylin = 3 * np.tanh(hematoxylin / 3)
    if rng.random() < 0.35:
        areas_um2 = np.bincount(tissue.labels.ravel()) * pixel_size_um**2
        fading = rng.uniform(0.1, 0.65) * rng.uniform(0.4, 1, id_count)
        fading *= (areas_um2 / 35).clip(0, 1)
        interior = (blur_image(tissue.nuclear_mask, 0.6 / pixel_size_um) * 4 - 2.9).clip(0, 1)
        pixel_fading = interior * fading.astype(np.float32)[tissue.labels]
        local_mean = blur_image(hematoxylin, 1 / pixel_size_um)
        hematoxylin = (hematoxylin - pixel_fading * local_mean).clip(0.05 * interior)
    hematoxylin += tissue.protein * np.float32(0.35 * rng.random() ** 2)
    return hematoxylin * np.float32(sample_log_uniform(rng, 0.35, 1.5))


def _simulate_nuclear_marker(
    tissue: Tissue,
    hematoxylin: FloatImage,
    is_positive: NDArray,
    strength: float,
    rng: np.random.Generator,
) -> tuple[FloatImage, FloatImage]:
    """Returns the counterstain that remains visible, and the DAB. Ids index `is_positive`."""
    variation = np.exp(rng.normal(0, rng.uniform(0.1, 0.55), len(is_positive)))
    nucleus_levels = np.where(is_positive, strength * variation, 0)
    nucleus_levels[0] = 0
    pixel_size_um = tissue.pixel_size_um
    foreground = tissue.labels > 0
    levels = nucleus_levels.astype(np.float32)[tissue.labels]
    dilated = cv2.dilate(levels, np.ones((2 * round(0.6 / pixel_size_um) + 1,) * 2, np.uint8))
    levels = blur_image(np.where(foreground, levels, dilated), 0.35 / pixel_size_um)
    background_median = np.median(tissue.chromatin[~foreground]) if not foreground.all() else 0
    background = np.float32(min(background_median, 0.6))
    chromatin = ((tissue.chromatin - background) / (1 - background)).clip(0, 1.8)
    mask_weight = np.float32(max(rng.uniform(-0.2, 0.6), 0))
    texture = chromatin + (tissue.nuclear_mask - chromatin) * mask_weight
    speckle = tissue.generate_noise(rng.uniform(0.3, 0.8), rng) * np.float32(rng.uniform(0, 0.35))
    dab = levels * texture * cv2.exp(speckle - speckle.var() / 2)
    dab += blur_image(dab, 1.2 / pixel_size_um) * np.float32(0.35 * rng.random() ** 2)
    attenuation = cv2.exp(-blur_image(dab, 0.3 / pixel_size_um) * np.float32(rng.uniform(0, 1.1)))
    return hematoxylin * attenuation, dab


def _simulate_cell_marker(tissue: Tissue, rng: np.random.Generator) -> FloatImage:
    """Returns the DAB in the cytoplasm and membranes of cell sheets or of single cells."""
    pixel_size_um = tissue.pixel_size_um
    side = len(tissue.labels)
    seeds = tissue.labels.astype(np.int32)
    background = (tissue.labels == 0).astype(np.uint8)
    nucleus_distance_px = cv2.distanceTransform(background, cv2.DIST_L2, 3).clip(0, side)
    nucleus_distance_um = nucleus_distance_px * np.float32(pixel_size_um)
    seed_count = int((side * pixel_size_um / _CELL_DIAMETER_UM) ** 2 * rng.uniform(1, 3))
    y, x = rng.integers(side, size=(2, seed_count))
    is_valid = nucleus_distance_um[y, x] > 2.5
    seeds[y[is_valid], x[is_valid]] = seeds.max() + 1 + np.arange(is_valid.sum())
    seed_distance_px, nearest_seed = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
    is_scattered = rng.random() < 0.2  # Single cells are positive, such as one lymphocyte type.
    radius_um = sample_log_uniform(rng, 1.2, 4) if is_scattered else rng.uniform(4, 11)
    cells = np.where(seed_distance_px * pixel_size_um < radius_um, seeds[tuple(nearest_seed)], 0)

    id_count = seeds.max() + 1
    cell_levels = np.exp(rng.normal(0, 0.3, id_count)).astype(np.float32)
    if is_scattered:
        is_positive = rng.random(id_count) < rng.uniform(0.05, 0.6)
        has_nucleus = np.arange(id_count) <= tissue.labels.max()
        is_positive &= has_nucleus | (rng.random(id_count) < 0.2)
        cell_levels[~is_positive] = 0
        expression_mask = np.float32(1)
    else:
        proximity = (2 - nucleus_distance_um / np.float32(7)).clip(0, 1)
        expression_mask = _sample_expression_mask(tissue, 1, rng) * proximity
    cell_levels[0] = 0
    levels = cell_levels[cells]
    edges = cv2.morphologyEx(cells.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0
    width_px = rng.uniform(0.2, 0.6) / pixel_size_um
    membrane = np.where(edges, cv2.dilate(levels, np.ones((3, 3))), 0)
    membrane = blur_image(membrane, width_px) * np.float32(2.2 * width_px)
    membrane = _distort_image(membrane, pixel_size_um, rng)
    membrane_noise = tissue.generate_noise(2, rng) * np.float32(0.5)
    membrane *= (membrane_noise + np.float32(rng.uniform(0.2, 1.2))).clip(0)
    granule_noise = tissue.generate_noise(rng.uniform(0.2, 0.6), rng)
    granules = cv2.exp(granule_noise * np.float32(rng.uniform(0.1, 0.4)))
    cytoplasm_strength = np.float32(sample_log_uniform(rng, 0.15, 1.7))
    cytoplasm = blur_image(levels, 0.5 / pixel_size_um) * tissue.protein * cytoplasm_strength
    membrane_strength = sample_log_uniform(rng, 0.3, 2.2)
    if rng.random() >= 0.75:
        membrane_strength = 0.0
    membrane *= (2 * tissue.protein).clip(0, 1) * np.float32(membrane_strength)
    if rng.random() < 0.4:
        vacuole_threshold = rng.uniform(0.9, 1.8)
        vacuole_noise = tissue.generate_noise(rng.uniform(0.8, 2), rng)
        cytoplasm *= (4 * (vacuole_threshold - vacuole_noise)).clip(0.1, 1)
    # A section is thick enough for some cytoplasm to lie over each nucleus.
    nuclear_gain = 1 - tissue.nuclear_mask * np.float32(rng.uniform(0, 0.9))
    return ((cytoplasm + membrane) * granules * nuclear_gain * expression_mask).astype(np.float32)


def _sample_expression_mask(
    tissue: Tissue, focal_probability: float, rng: np.random.Generator
) -> FloatImage:
    """Returns a mask from 0 to 1. With `focal_probability`, it covers only parts of the tissue."""
    offset = rng.uniform(-0.2, 2) if rng.random() < focal_probability else 9
    return (1.5 * tissue.generate_noise(14, rng) + np.float32(offset)).clip(0, 1)


def _mix_stains(hematoxylin: FloatImage, dab: FloatImage, rng: np.random.Generator) -> FloatImage:
    """Returns RGB densities, with a counterstain between gray-blue and purple.

    Dense DAB scatters light, so a quadratic term shifts it toward gray.
    """
    hue = rng.uniform([0.62, 0.53, 0.22], [0.78, 0.72, 0.44])
    stain_vectors = [hue / np.linalg.norm(hue), _DAB + rng.normal(0, 0.045, 3)]
    scatter_vector = np.array([0.12, 0.03, -0.1]) * rng.uniform(0, 1.2)
    dab = dab.clip(0, 4)
    concentrations = np.dstack([hematoxylin, dab, dab * dab / 2]).astype(np.float32)
    return cv2.transform(concentrations, np.transpose([*stain_vectors, scatter_vector]))
