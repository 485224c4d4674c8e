"""Adds slide artifacts: ink, dust, hairs, bubbles and folds.

Each public function takes a square of optical densities. It returns the densities with the
artifact, and the mask of the occluded pixels.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from greenseg.train.augment.transforms import (
    FloatImage,
    blur_image,
    generate_smooth_noise,
    generate_texture,
    sample_log_uniform,
)

ArtifactResult = tuple[FloatImage, NDArray[np.bool_]]

_OCCLUSION_DENSITY = 0.7
# The inks are black, green, blue, red, orange and turquoise, as (R, G, B) densities.
_INKS = ((1, 1, 1), (1, 0.3, 0.7), (1, 0.6, 0.1), (0.1, 1, 0.9), (0.05, 0.4, 1), (1, 0.2, 0.3))


def add_ink(density: FloatImage, rng: np.random.Generator) -> ArtifactResult:
    """Adds marker strokes or smears of surgical ink, with streaks and drops."""
    side = len(density)
    mask = np.zeros((side, side), np.uint8)
    for _ in range(rng.integers(1, 3)):
        path = _sample_path(side, rng.uniform(0, 0.25), rng)
        cv2.polylines(mask, [path], False, 1, int(sample_log_uniform(rng, 6, 0.35 * side)))
    for _ in range(rng.integers(0, 25) if rng.random() < 0.4 else 0):
        cv2.circle(
            mask, rng.integers(0, side, 2).tolist(), int(sample_log_uniform(rng, 2, 16)), 1, -1
        )
    opacity = mask.astype(np.float32)
    if rng.random() < 0.5:
        edge_noise = generate_texture(side, sample_log_uniform(rng, 2, 10), rng)
        opacity = (blur_image(opacity, 3) + 0.12 * edge_noise > 0.5).astype(np.float32)
    if rng.random() < 0.6:  # Ink on the coverslip is out of focus.
        opacity = blur_image(opacity, sample_log_uniform(rng, 0.7, 7))
    streaks = generate_texture(
        side, sample_log_uniform(rng, 2, 20), rng, sample_log_uniform(rng, 1, 3)
    )
    opacity *= (1 + rng.uniform(0, 0.45) * streaks).clip(0.1) * sample_log_uniform(rng, 0.9, 4)
    color = np.abs(_INKS[rng.integers(len(_INKS))] + rng.normal(0, 0.1, 3))
    return _add_absorber(density, opacity, color)


def add_dust(density: FloatImage, rng: np.random.Generator) -> ArtifactResult:
    """Adds gray or brown specks: sharp ones on the slide, or shadows and rings from the optics."""
    side = len(density)
    opacity = np.zeros((side, side), np.float32)
    typical_radius = sample_log_uniform(rng, 3, 16)
    in_focus = rng.random() < 0.3
    for _ in range(int(sample_log_uniform(rng, 4, 60) * min(1, 8 / typical_radius))):
        radius = typical_radius * sample_log_uniform(rng, 0.6, 1.6)
        extent = int(3.5 * radius)
        y, x = np.mgrid[-extent : extent + 1, -extent : extent + 1].astype(np.float32) / radius
        distance = np.hypot(y * sample_log_uniform(rng, 0.8, 1.25), x + rng.normal(0, 0.15) * y)
        if in_focus:
            distance *= 0.6 + 0.8 * generate_smooth_noise(2 * extent + 1, 8, rng)
            speck = ((1 - distance) * radius).clip(0, 1) * sample_log_uniform(rng, 0.5, 3)
        else:
            ring_radius = rng.uniform(0.5, 1.2)
            if rng.random() >= 0.2:
                ring_radius = 0.0
            ring_distance = np.abs((distance - ring_radius) * (1 + 1.5 * ring_radius))
            profile = ring_distance ** rng.uniform(1.7, 3)
            speck = np.exp(-profile / 2) * sample_log_uniform(rng, 0.12, 1.3)
        top, left = rng.integers(0, max(side - 2 * extent, 1), 2)
        window = opacity[top : top + len(speck), left : left + len(speck)]
        window += speck[: len(window), : window.shape[1]]
    brown_shift = rng.uniform(0, 0.4)
    if rng.random() >= 0.4:
        brown_shift = 0.0
    return _add_absorber(density, opacity, np.array([1 - brown_shift, 1, 1 + brown_shift]))


def add_hairs(density: FloatImage, rng: np.random.Generator) -> ArtifactResult:
    """Adds hairs and threads, which are often translucent along their center line."""
    side = len(density)
    opacity = np.zeros((side, side), np.float32)
    for _ in range(rng.integers(1, 4)):
        path = _sample_path(side, rng.uniform(0.1, 0.5), rng)
        width = sample_log_uniform(rng, 3, 36)
        cv2.polylines(opacity, [path], False, 1, int(width))
        cv2.polylines(opacity, [path], False, rng.uniform(0.2, 1), int(0.6 * width))
    opacity = blur_image(opacity, sample_log_uniform(rng, 0.7, 5)) * sample_log_uniform(rng, 0.6, 3)
    return _add_absorber(density, opacity, rng.uniform(0.7, 1.1, 3))


def add_bubbles(density: FloatImage, rng: np.random.Generator) -> ArtifactResult:
    """Adds air bubbles under the coverslip, which have dark rims and defocus the tissue inside."""
    side = len(density)
    rims, interiors = np.zeros((2, side, side), np.float32)
    typical_radius = sample_log_uniform(rng, 8, 0.4 * side)
    for _ in range(1 + int(rng.uniform(0, 0.3) * side / typical_radius)):
        center = rng.integers(0, side, 2).tolist()
        radius = int(typical_radius * rng.uniform(0.6, 1.4))
        cv2.circle(interiors, center, radius, 1, -1)
        cv2.circle(rims, center, radius, 1, int(rng.uniform(2, 4 + radius / 8)))
    alpha = blur_image(interiors, 2)[..., None]
    density = density + alpha * (0.7 * blur_image(density, 9) - density)
    rims = blur_image(rims, rng.uniform(0.7, 3)) * sample_log_uniform(rng, 0.6, 3)
    density, rim_mask = _add_absorber(density, rims, np.ones(3))
    return density, rim_mask | (interiors > 0)


def add_fold(density: FloatImage, rng: np.random.Generator) -> ArtifactResult:
    """Adds a band in which the section is several layers thick, too dark and blurred to segment."""
    side = len(density)
    mask = np.zeros((side, side), np.float32)
    width = int(rng.uniform(0.04, 0.2) * side)
    cv2.polylines(mask, [_sample_path(side, 0.1, rng)], False, 1, width)
    layers = sum(np.roll(density, rng.integers(0, side, 2), (0, 1)) for _ in range(2)) + density
    layers = blur_image(layers, rng.uniform(4, 8)) * rng.uniform(1, 1.6)
    return density + blur_image(mask, 2)[..., None] * (layers - density), mask > 0


def _add_absorber(density: FloatImage, opacity: FloatImage, color: NDArray) -> ArtifactResult:
    """Adds `opacity`, which is the optical density in the channel that `color` absorbs most."""
    channel_weights = (color / color.max()).astype(np.float32)
    return density + opacity[..., None] * channel_weights, opacity > _OCCLUSION_DENSITY


def _sample_path(side: int, heading_sigma: float, rng: np.random.Generator) -> NDArray[np.int32]:
    """Returns the points (x, y) of a random curve whose midpoint is inside the square."""
    headings = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, heading_sigma, 24))
    steps = np.column_stack([np.cos(headings), np.sin(headings)]) * side / rng.uniform(14, 40)
    path = np.cumsum(steps, axis=0)
    return (path - path[len(path) // 2] + rng.uniform(0, side, 2)).astype(np.int32)
