"""Draws non-nuclear fluorescence: debris, fibers, granules and haze.

Each function takes the side of a square and the diameter of a nucleus, both in pixels. A nucleus
has an intensity of about 1.
"""

import cv2
import numpy as np

from greenseg.train.augment.transforms import (
    FloatImage,
    blur_image,
    generate_smooth_noise,
    sample_log_uniform,
)


def draw_specks(side: int, diameter_px: float, rng: np.random.Generator) -> FloatImage:
    canvas = np.zeros((side, side), np.float32)
    for _ in range(rng.integers(1, 8)):
        start = rng.integers(0, side, 2)
        end = start + rng.normal(0, diameter_px * rng.uniform(0.02, 0.07), 2).astype(int)
        width = max(round(diameter_px * rng.uniform(0.03, 0.15)), 1)
        cv2.line(canvas, start.tolist(), end.tolist(), sample_log_uniform(rng, 1, 30), width)
    return blur_image(canvas, diameter_px * rng.uniform(0.02, 0.055))


def draw_fibers(side: int, diameter_px: float, rng: np.random.Generator) -> FloatImage:
    canvas = np.zeros((side, side), np.float32)
    for _ in range(rng.integers(1, 4)):
        heading_changes = rng.normal(0, rng.uniform(0.02, 0.35), rng.integers(6, 40))
        headings = rng.uniform(0, 2 * np.pi) + np.cumsum(heading_changes)
        steps = np.column_stack([np.cos(headings), np.sin(headings)]) * diameter_px / 3
        path = (rng.uniform(0, side, 2) + np.cumsum(steps, axis=0)).astype(np.int32)
        width = max(round(diameter_px * sample_log_uniform(rng, 0.03, 0.35)), 1)
        cv2.polylines(canvas, [path], False, sample_log_uniform(rng, 0.4, 15), width)
    canvas = blur_image(canvas, diameter_px * rng.uniform(0.02, 0.08))
    return canvas * _generate_gain_noise(side, diameter_px, rng)


def draw_debris(
    side: int, diameter_px: float, rng: np.random.Generator, is_isolated: bool
) -> FloatImage:
    """Returns the fraction of each pixel that a debris particle covers, times a noisy gain.

    A particle of a nucleus's size differs from a nucleus only by being brighter than the nuclei
    nearby, so the particle is much larger if `is_isolated` is true.
    """
    radius = diameter_px * sample_log_uniform(rng, 1.6 if is_isolated else 0.25, 3.5)
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    harmonics = sum(rng.normal() / k * np.cos(k * angles + rng.uniform(0, 7)) for k in range(2, 9))
    radii = radius * np.exp(harmonics * rng.uniform(-0.2, 0.25 if is_isolated else 0.5))
    contour = rng.uniform(0, side, 2) + (radii * [np.cos(angles), np.sin(angles)]).T
    canvas = np.zeros((side, side), np.float32)
    cv2.fillPoly(canvas, [contour.astype(np.int32)], 1)
    canvas = blur_image(canvas, diameter_px * sample_log_uniform(rng, 0.01, 0.12))
    return canvas * _generate_gain_noise(side, diameter_px, rng)


def draw_granules(side: int, diameter_px: float, rng: np.random.Generator) -> FloatImage:
    """Returns granules much smaller than a nucleus, as in yolk or cytoplasm, from 0 to about 1."""
    sigma = diameter_px * sample_log_uniform(rng, 0.03, 0.11)
    if rng.random() < 0.6:
        is_seed = (
            rng.random((side, side), np.float32) < sample_log_uniform(rng, 0.004, 0.1) / sigma**2
        )
        amplitudes = rng.lognormal(0, 0.5, (side, side)).astype(np.float32)
        intensity = blur_image(np.where(is_seed, amplitudes, 0), sigma)
    else:
        noise = rng.standard_normal((side, side), np.float32)
        noise = cv2.GaussianBlur(
            noise, (0, 0), sigma, sigmaY=sigma * sample_log_uniform(rng, 0.7, 1.4)
        )
        intensity = np.exp(noise / noise.std() * np.float32(rng.uniform(0.2, 0.7)))
    grid_side = int(side / diameter_px / rng.uniform(0.7, 3)) + 2
    envelope = generate_smooth_noise(side, grid_side, rng).clip(0)
    intensity *= envelope ** np.float32(rng.uniform(0, 1.5))
    return _normalize_intensity(intensity)


def draw_vesicles(
    side: int, diameter_px: float, rng: np.random.Generator, density_factor: float = 1
) -> FloatImage:
    """Returns blurred round granules, from 0 to about 1. They lie at all depths and so overlap."""
    radius = diameter_px * rng.uniform(0.08, 0.15)
    scale = min(3 / radius, 1)  # Large vesicles are drawn at a reduced resolution.
    grid_shape = (int(side * scale) + 8,) * 2
    radius *= scale
    seed_probability = density_factor * sample_log_uniform(rng, 0.08, 0.4) / radius**2
    seeds = np.where(rng.random(grid_shape) < seed_probability, rng.exponential(1, grid_shape), 0)
    disk = (radius + 0.5 - np.hypot(*np.mgrid[-4:5, -4:5])).clip(0, 1)
    grid = cv2.filter2D(seeds.astype(np.float32), -1, disk)
    grid = blur_image(grid, radius * rng.uniform(0.25, 0.6))
    upsampled = cv2.resize(grid, None, fx=1 / scale, fy=1 / scale, interpolation=cv2.INTER_CUBIC)
    intensity = upsampled[:side, :side]
    intensity *= 1 - draw_haze(side, diameter_px, rng).clip(max=1) * np.float32(rng.uniform(0, 0.9))
    return _normalize_intensity(intensity)


def draw_haze(side: int, diameter_px: float, rng: np.random.Generator) -> FloatImage:
    """Returns low-frequency noise from 0 to about 1, which may be clipped to 0 in some regions."""
    noise = generate_smooth_noise(
        side, int(side / diameter_px / sample_log_uniform(rng, 0.9, 7)) + 2, rng
    )
    return (noise - np.float32(rng.uniform(-0.4, 0.4))).clip(0)


def draw_field_stop(side: int, diameter_px: float, rng: np.random.Generator) -> FloatImage:
    """Returns the transmission of a circular or polygonal aperture, from 0 to 1."""
    radius = max(side * sample_log_uniform(rng, 0.35, 5), 2.5 * diameter_px)
    vertex_count = 256 if rng.random() < 0.7 else rng.choice([4, 6, 8])
    angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, vertex_count, endpoint=False)
    vertices = radius * np.column_stack([np.cos(angles), np.sin(angles)])
    center = side / 2 - vertices[0] * max(1 - side * rng.uniform(0, 0.45) / radius, 0)
    canvas = np.zeros((side, side), np.float32)
    cv2.fillPoly(canvas, [(center + vertices).astype(np.int32)], 1)
    return blur_image(canvas, diameter_px * sample_log_uniform(rng, 0.01, 0.3))


def _generate_gain_noise(side: int, diameter_px: float, rng: np.random.Generator) -> FloatImage:
    grid_side = int(side / diameter_px * sample_log_uniform(rng, 1, 6)) + 2
    noise = generate_smooth_noise(side, grid_side, rng)
    return 1 - noise * np.float32(max(rng.uniform(-0.4, 0.7), 0))


def _normalize_intensity(intensity: FloatImage) -> FloatImage:
    return intensity / max(float(np.quantile(intensity[::2, ::2], 0.995)), 1e-6)
