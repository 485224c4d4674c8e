"""Synthetic images with their labels, for samples, tests and timing. None is a real specimen.

`python -m greenseg.synthetic edge/synthetic-tile.png` regenerates the sample tile.
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

_HEMATOXYLIN = np.array([0.65, 0.70, 0.29])
_EOSIN = np.array([0.12, 0.95, 0.28])
_DAB = np.array([0.27, 0.57, 0.78])


def _generate_noise(
    rng: np.random.Generator, height: int, width: int, step_y: float, step_x: float
) -> NDArray:
    """Returns Gaussian noise, interpolated from a grid of `step_y` x `step_x` pixel blocks."""
    grid_shape = (int(height / step_y) + 2, int(width / step_x) + 2)
    grid = Image.fromarray(rng.standard_normal(grid_shape, np.float32))
    return np.asarray(grid.resize((width, height), Image.Resampling.BICUBIC))


def _compute_red_density(rgb: NDArray[np.uint8]) -> NDArray:
    return -np.log((rgb[..., 0] + 1.0) / 245).clip(max=0)


def draw_tile(
    height: int = 384, width: int = 384, nuclei: int = 70, seed: int = 0, stroma: bool = True
) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """Returns an RGB H&E tile at 0.25 um per pixel, and its labels.

    It has up to `nuclei` separate nuclei, on stroma if `stroma` is true and otherwise on a blank
    background.
    """
    rng = np.random.default_rng(seed)
    generate_noise = partial(_generate_noise, rng, height, width)
    # The noise is drawn in both cases, so that `stroma` does not change the nuclei.
    eosin = (0.55 + 0.12 * generate_noise(5, 22) + 0.2 * generate_noise(60, 60)).clip(0)
    if not stroma:
        eosin = np.zeros_like(eosin)
    hematoxylin = 0.22 * eosin
    chromatin = 1 + 0.16 * generate_noise(3, 3)
    labels = np.zeros((height, width), np.int32)
    nucleus_count = 0
    for _ in range(20 * nuclei if min(height, width) > 40 else 0):
        y, x = rng.integers(20, (height - 20, width - 20))
        window = np.s_[y - 20 : y + 20, x - 20 : x + 20]
        major_radius = rng.uniform(10, 15)
        rotation = np.exp(1j * rng.uniform(0, np.pi))
        offsets = (np.arange(-20, 20) + 1j * np.arange(-20, 20)[:, None]) * rotation
        distance = np.hypot(offsets.real, offsets.imag / rng.uniform(0.65, 1)) / major_radius
        if labels[window][distance < 1.25].any():
            continue
        nucleus_count += 1
        labels[window][distance < 1] = nucleus_count
        alpha = ((1 - distance) * major_radius / 2 + 0.5).clip(0, 1)
        stain = rng.uniform(1.1, 1.7) * (0.85 + 0.25 * distance**3) * chromatin[window]
        hematoxylin[window] += alpha * (stain - hematoxylin[window])
        if nucleus_count == nuclei:
            break
    density = hematoxylin[..., None] * _HEMATOXYLIN + eosin[..., None] * _EOSIN
    intensity = 244 * np.exp(-density) + rng.normal(0, 1.5, density.shape)
    return intensity.clip(0, 255).astype(np.uint8), labels


def draw_immunostain(
    height: int = 384, width: int = 384, nuclei: int = 70, seed: int = 0, positive_interval: int = 3
) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """Returns the nuclei of draw_tile without eosin, and their labels.

    A nucleus is DAB-positive if its id is a multiple of `positive_interval`.
    """
    rgb, labels = draw_tile(height, width, nuclei, seed)
    is_positive = (labels > 0) & (labels % positive_interval == 0)
    stain_vectors = np.where(is_positive[..., None], 2 * _DAB, _HEMATOXYLIN)
    density = _compute_red_density(rgb)[..., None] * stain_vectors
    return (244 * np.exp(-density)).astype(np.uint8), labels


def draw_field(
    height: int = 384, width: int = 384, nuclei: int = 50, seed: int = 0
) -> tuple[NDArray[np.uint16], NDArray[np.int32]]:
    """Returns the nuclei of draw_tile as a 12-bit fluorescence image, and their labels."""
    rgb, labels = draw_tile(height, width, nuclei, seed, stroma=False)
    mean_counts = 200 + 900 * _compute_red_density(rgb)
    return np.random.default_rng(seed).poisson(mean_counts).astype(np.uint16), labels


def draw_cells(
    side: int = 384,
    nuclei: int = 40,
    seed: int = 0,
    positive_fraction: float = 0.25,
    nuclear_ratio: float = 2,
) -> tuple[NDArray[np.uint16], NDArray[np.int32]]:
    """Returns an image of nuclei, a marker and a translocating protein, and the nuclei's labels.

    The three channels have a background of 200. The marker is 2200 in the first
    `positive_fraction` of the ids. The protein is 600 in the cytoplasm, and `nuclear_ratio` times
    that in the nuclei.
    """
    nuclear_channel, labels = draw_field(side, side, nuclei, seed)
    foreground = Image.fromarray((labels > 0).astype(np.uint8) * 255)
    cytoplasm = np.asarray(foreground.filter(ImageFilter.BoxBlur(9))) > 0
    marker = np.where((labels > 0) & (labels <= round(positive_fraction * labels.max())), 2200, 200)
    protein = np.where(labels > 0, 600 * nuclear_ratio, np.where(cytoplasm, 600, 200))
    other_channels = np.random.default_rng(seed).poisson(np.dstack([marker, protein]))
    return np.dstack([nuclear_channel, other_channels]).astype(np.uint16), labels


def draw_stack(
    depth: int = 32, side: int = 128, nuclei: int = 20, seed: int = 0
) -> tuple[NDArray[np.uint16], NDArray[np.int32]]:
    """Returns a z-stack of `depth` planes, and its labels.

    It has up to `nuclei` separate nuclei, each about 20 pixels wide and 8 planes deep.
    """
    rng = np.random.default_rng(seed)
    labels = np.zeros((depth, side, side), np.int32)
    intensity = np.zeros(labels.shape)
    nucleus_count = 0
    z, y, x = np.ogrid[-6:7, -15:16, -15:16]
    for _ in range(50 * nuclei):
        corner = rng.integers((depth - 12, side - 30, side - 30))
        window = tuple(map(slice, corner, corner + np.array([13, 31, 31])))
        radius_z, radius_y, radius_x = rng.uniform((3.5, 8.5, 8.5), (4.5, 11.5, 11.5))
        distance = np.sqrt((z / radius_z) ** 2 + (y / radius_y) ** 2 + (x / radius_x) ** 2)
        if nucleus_count < nuclei and not labels[window][distance < 1.25].any():
            nucleus_count += 1
            labels[window][distance < 1] = nucleus_count
            intensity[window] += rng.uniform(700, 1100) * ((1 - distance) * 5 + 0.5).clip(0, 1)
    return rng.poisson(200 + intensity).astype(np.uint16), labels


def draw_scan(
    height: int = 360, width: int = 560, seed: int = 0
) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """Returns an ultrasound frame with black margins, and its labels.

    The frame shows tissue layers above a gland that has one hypoechoic nodule.
    """
    rng = np.random.default_rng(seed)
    generate_noise = partial(_generate_noise, rng, height, width)
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    distance = np.hypot((y - rng.uniform(0.36, 0.44)) / 0.17, (x - rng.uniform(0.44, 0.56)) / 0.14)
    layers = np.where((y < 0.17) | (y > 0.64), generate_noise(height / 70, width / 6), 0)
    echo = 115 + 45 * layers - 330 * (y - 0.62).clip(0)
    echo *= 1 - 0.5 * ((1 - distance) * 12 + 0.5).clip(0, 1)
    echo = (echo * (1 + 0.16 * generate_noise(height / 170, width / 110))).clip(12, 255)
    scan_mask = (y > 0.03) & (y < 0.86) & (np.abs(x - 0.5) < 0.34)
    return np.where(scan_mask, echo, 0).astype(np.uint8), (distance < 1).astype(np.int32)


def draw_sample_image(modality: str, seed: int = 0) -> tuple[NDArray, NDArray[np.int32]]:
    """Returns a typical image and its labels for `modality`, which is a value of Model.input."""
    generators: dict[str, Callable[..., tuple[NDArray, NDArray[np.int32]]]] = {
        "h&e": partial(draw_tile, 1000, 1000, 500),
        "ihc": partial(draw_immunostain, 1000, 1000, 500),
        "fluorescence": partial(draw_field, 1000, 1000, 500),
        "ultrasound": draw_scan,
    }
    return generators[modality](seed=seed)


if __name__ == "__main__":
    Image.fromarray(draw_tile()[0]).save(sys.argv[1])
