"""Generates stained material without nuclei, such as collagen or colloid, as optical densities."""

import cv2
import numpy as np
from numpy.typing import NDArray

from greenseg.train.augment.h_and_e import EOSIN, HEMATOXYLIN
from greenseg.train.augment.transforms import (
    FloatImage,
    blur_image,
    generate_smooth_noise,
    generate_texture,
    sample_log_uniform,
)

_CLEARANCE_PX = 7  # Pixels within this distance of a label may still belong to the nucleus.


def draw_stroma(side: int, rng: np.random.Generator) -> FloatImage:
    """Returns a granular or fibrous texture of mostly eosin, with varying hue and maybe clefts."""
    sigma = sample_log_uniform(rng, 1.2, 9)
    elongation = sample_log_uniform(rng, 1.5, 5) if rng.random() < 0.45 else 1
    texture = generate_texture(side, sigma, rng, elongation)
    texture += rng.uniform(0, 0.6) * generate_texture(side, sample_log_uniform(rng, 1, 25), rng)
    roughness = rng.uniform(0.1, 0.5)
    if rng.random() < 0.5:
        concentration = cv2.exp(roughness * texture)
    else:
        concentration = (1 + roughness * texture).clip(0)
    if rng.random() < 0.35:
        clefts = np.abs(generate_texture(side, sample_log_uniform(rng, 6, 30), rng, elongation))
        concentration *= ((clefts - rng.uniform(0, 0.4)) * rng.uniform(3, 12)).clip(0, 1)
    stain = (EOSIN + rng.uniform(-0.15, 0.3) * HEMATOXYLIN) * [1, 1, rng.uniform(0.55, 1.05)]
    hue_axis = (HEMATOXYLIN - 0.9 * EOSIN) * rng.uniform(0, 0.14) + rng.normal(0, 0.006, 3)
    hue_shift = generate_texture(side, sigma * sample_log_uniform(rng, 0.6, 1.8), rng)[..., None]
    color = stain.astype(np.float32) + hue_shift * hue_axis.astype(np.float32)
    return concentration[..., None] * color * np.float32(sample_log_uniform(rng, 0.2, 1.1))


def draw_keratin(side: int, rng: np.random.Generator) -> FloatImage:
    """Returns long purple strands on a blank background, with paler flakes between some of them."""
    sigma = sample_log_uniform(rng, 7, 22)
    layers = generate_texture(side, sigma, rng, sample_log_uniform(rng, 1.5, 5))
    mean_width = np.float32(rng.uniform(1.5, 5) / sigma)
    width = mean_width * (1 + 0.3 * generate_texture(side, 12, rng)).clip(0.3)
    strands = cv2.exp(-((layers / width) ** 2))
    strands *= (1 + 0.4 * generate_texture(side, 25, rng)).clip(0)
    flakes = (8 * generate_texture(side, 1.5 * sigma, rng) - 2).clip(0, 1)
    flakes = np.where(layers > 0, flakes, 0) * rng.uniform(0.1, 0.6)
    concentration = strands + blur_image(flakes.astype(np.float32), 1.2)
    concentration *= 1 + 0.12 * generate_texture(side, 2, rng)
    stain = (HEMATOXYLIN + rng.uniform(0.1, 0.9) * EOSIN) * sample_log_uniform(rng, 0.5, 1.7)
    return concentration[..., None] * stain.astype(np.float32)


def inpaint_nuclei(density: FloatImage, labels: NDArray, rng: np.random.Generator) -> FloatImage:
    """Returns real tissue in which each nucleus is replaced by tissue from elsewhere in it."""
    side = len(labels)
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _CLEARANCE_PX + 1,) * 2)
    nuclear_mask = cv2.dilate((labels > 0).astype(np.uint8), kernel)
    valid_weight = (1 - 2 * blur_image(nuclear_mask.astype(np.float32), 2)).clip(0)
    inpainted = density * valid_weight[..., None]
    missing_weight = 1 - valid_weight
    for _ in range(6):
        shift = rng.integers(side // 16, side - side // 16, 2)
        fill_weight = missing_weight * np.roll(valid_weight, shift, (0, 1))
        inpainted += fill_weight[..., None] * np.roll(density, shift, (0, 1))
        missing_weight -= fill_weight
    mean_density = cv2.mean(density, 1 - nuclear_mask)[:3]
    inpainted += missing_weight[..., None] * np.array(mean_density, np.float32)
    return inpainted * (0.7 + 0.6 * generate_smooth_noise(side, 4, rng))[..., None]
