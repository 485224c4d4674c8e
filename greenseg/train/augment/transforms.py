"""The sample type, noise generators and image transforms that all modalities' augmentations use."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage.measure import label as label_components

FloatImage = NDArray[np.float32]


@dataclass(frozen=True)
class AugmentedSample:
    """A square sample. `pixels` covers the same area as `labels`, possibly at lower resolution."""

    pixels: NDArray
    labels: NDArray[np.int32]
    weight: float = 1  # multiplies each pixel's loss


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def generate_smooth_noise(side: int, grid_side: int, rng: np.random.Generator) -> FloatImage:
    """Returns a square grid of uniform noise in [0, 1), interpolated to `side` pixels."""
    grid = rng.random((grid_side, grid_side), dtype=np.float32)
    return cv2.resize(grid, (side, side), interpolation=cv2.INTER_CUBIC)


def blur_image(image: NDArray, sigma: float) -> NDArray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def make_rotation(
    angle: float, rng: np.random.Generator, stretch: float = 1
) -> NDArray[np.float64]:
    """Returns a rotation matrix with an area-preserving `stretch`, mirrored half of the time."""
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return rotation * [stretch * rng.choice([-1, 1]), 1 / stretch]


def warp_image(
    image: NDArray, matrix: NDArray, shift: NDArray, size: tuple[int, ...], interpolation: int
) -> NDArray:
    """Samples output pixel (x, y) at matrix @ (x, y) + shift. `image` is mirrored at its edges."""
    flags = interpolation | cv2.WARP_INVERSE_MAP
    affine = np.column_stack([matrix, shift])
    return cv2.warpAffine(image, affine, size, flags=flags, borderMode=cv2.BORDER_REFLECT)


def warp_labels(labels: NDArray, matrix: NDArray, shift: NDArray, side: int) -> NDArray[np.int32]:
    ids = warp_image(labels.astype(np.float32), matrix, shift, (side, side), cv2.INTER_NEAREST)
    # An object and its mirror image beyond the edge need distinct ids.
    return label_components(ids.astype(np.int32)).astype(np.int32)


def dilate_mask(mask: NDArray) -> NDArray[np.bool_]:
    return cv2.dilate(mask.astype(np.uint8), np.ones((7, 7), np.uint8)) > 0


def round_to_uint8(values: NDArray) -> NDArray[np.uint8]:
    return (values + 0.5).clip(0, 255).astype(np.uint8)


def apply_jpeg_compression(
    image: NDArray[np.uint8], rng: np.random.Generator, quality_range: tuple[int, int] = (35, 92)
) -> NDArray[np.uint8]:
    quality = int(rng.integers(*quality_range))
    encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)


def generate_texture(
    side: int, sigma: float, rng: np.random.Generator, elongation: float = 1
) -> FloatImage:
    """Returns correlated Gaussian noise of unit variance, elongated in a random direction."""
    spacing = max(sigma / 1.5, 1)  # The grid is as coarse as `sigma` allows.
    grid_side = int(side / spacing) + 8
    grid = rng.standard_normal((grid_side, grid_side), dtype=np.float32)
    noise = blur_image(grid, sigma / spacing)
    matrix = make_rotation(rng.uniform(0, np.pi), rng) / [[spacing * elongation], [spacing]]
    shift = grid_side / 2 - matrix @ [side / 2, side / 2]
    return warp_image(noise / noise.std(), matrix, shift, (side, side), cv2.INTER_CUBIC)
