"""Converts fluorescence intensity to pixel values, with noise, quantization and post-processing."""

import cv2
import numpy as np

from greenseg.train.augment.transforms import (
    FloatImage,
    apply_jpeg_compression,
    blur_image,
    round_to_uint8,
    sample_log_uniform,
)

_FILTER_PROBABILITIES = {
    "gaussian": 0.32,
    "subtract_background": 0.3,
    "median": 0.16,
    "jpeg": 0.15,
    "resample": 0.07,
}


def simulate_sensor(intensity: FloatImage, rng: np.random.Generator, is_empty: bool) -> FloatImage:
    """Returns non-negative counts. Nuclei, whose `intensity` is about 1, remain visible."""
    if (choice := rng.random()) < 0.5 or (is_empty and choice < 0.97):
        noise = rng.standard_normal(intensity.shape, dtype=np.float32)
        if rng.random() < 0.5:
            noise *= np.sqrt(intensity.clip(0.1, 4))
        is_strong = choice < (0.5 if is_empty else 0.08)
        sigma = (
            sample_log_uniform(rng, 0.15, 1) if is_strong else sample_log_uniform(rng, 0.01, 0.15)
        )
        intensity = intensity + noise * sigma
    if rng.random() < 0.08:
        is_hot_pixel = rng.random(intensity.shape, np.float32) < sample_log_uniform(rng, 1e-4, 1e-2)
        intensity = intensity + np.where(is_hot_pixel, 20, 0)
    intensity = intensity.astype(np.float32)
    if is_empty and rng.random() < 0.08:  # This simulates the dark counts of a photon counter.
        gain = sample_log_uniform(rng, 0.02, 3) / max(float(intensity.mean()), 0.01)
        return rng.poisson(intensity.clip(0) * gain).astype(np.float32)
    if rng.random() < 0.5:
        return (intensity * 900 + 100).clip(0).round()
    gain = sample_log_uniform(rng, 25, 330) / (1 + max(float(np.median(intensity[::4, ::4])), 0))
    return (intensity * gain).clip(0, 255).round()


def apply_random_filters(
    counts: FloatImage, diameter_px: float, rng: np.random.Generator, is_empty: bool
) -> FloatImage:
    """Applies one to three filters in random order. Each result may be rounded to integers."""
    # Nuclei of `diameter_px` must remain visible after the blur.
    max_sigma = 2.6 if is_empty else max(min(diameter_px / 11, 2.6), 0.7)
    filter_names = rng.choice(
        list(_FILTER_PROBABILITIES),
        rng.integers(1, 4),
        replace=False,
        p=list(_FILTER_PROBABILITIES.values()),
    )
    for filter_name in filter_names:
        if filter_name == "gaussian":
            counts = blur_image(counts, rng.uniform(0.5, max_sigma))
        elif filter_name == "subtract_background":
            background = np.quantile(counts[::2, ::2], rng.uniform(0.05, 0.9 if is_empty else 0.45))
            counts = (counts - np.float32(background)).clip(0)
        elif filter_name == "median":
            counts = cv2.medianBlur(counts, 5 if max_sigma > 2 and rng.random() < 0.3 else 3)
        elif filter_name == "jpeg":
            gain = min(255 / float(np.clip(counts.max(), 1, 5000)), 1)  # Bright debris saturates.
            counts = apply_jpeg_compression(round_to_uint8(counts * gain), rng).astype(np.float32)
        else:
            side = max(int(len(counts) / rng.uniform(1.2, max(1.4 * max_sigma, 1.3))), 4)
            downsampled = cv2.resize(counts, (side, side), interpolation=cv2.INTER_AREA)
            counts = cv2.resize(downsampled, counts.shape)
        if rng.random() < 0.5:
            counts = counts.round()
    return counts


def draw_filtered_noise(side: int, diameter_px: float, rng: np.random.Generator) -> FloatImage:
    """Returns noise that is smoothed and clipped until it forms blobs of about `diameter_px`."""
    sigma = max(diameter_px * sample_log_uniform(rng, 0.1, 0.4), 0.6)
    noise = rng.standard_normal((side, side), np.float32)
    threshold = np.float32(rng.uniform(-0.8, 1.6))
    if (choice := rng.random()) < 0.55:
        noise = blur_image(noise, sigma)
        intensity = (noise / noise.std() - threshold).clip(0)
    elif choice < 0.75:
        intensity = blur_image((noise - threshold - 1).clip(0), sigma)
    else:
        counts = round_to_uint8((noise - threshold / 6) * sample_log_uniform(rng, 3, 40))
        return cv2.medianBlur(counts, 2 * round(1.3 * sigma) + 1).astype(np.float32)
    intensity *= sample_log_uniform(rng, 4, 200) / max(float(intensity.max()), 1e-6)
    return intensity.round() if rng.random() < 0.4 else intensity


def subtract_background(intensity: FloatImage, rng: np.random.Generator) -> FloatImage:
    smoothed = blur_image(intensity, rng.uniform(0.5, 1.6))
    background = np.float32(np.quantile(smoothed[::2, ::2], rng.uniform(0.05, 0.5)))
    return (smoothed - background).clip(0)
