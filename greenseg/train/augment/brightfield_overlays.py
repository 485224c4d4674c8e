"""Adds the overlays of a microscope or its software: captions, field stops and margins.

Each public function takes a square of RGB intensities from 0 to 255. It returns the intensities
with the overlay, and the mask of the occluded pixels.
"""

import string

import cv2
import numpy as np
from numpy.typing import NDArray

from greenseg.train.augment.transforms import FloatImage, blur_image, sample_log_uniform

OverlayResult = tuple[FloatImage, NDArray[np.bool_]]

_FONTS = (
    cv2.FONT_HERSHEY_SIMPLEX,
    cv2.FONT_HERSHEY_DUPLEX,
    cv2.FONT_HERSHEY_COMPLEX,
    cv2.FONT_HERSHEY_TRIPLEX,
)
# Round characters are repeated, because they resemble nuclei.
_CHARACTERS = list(string.ascii_letters + 3 * string.digits + 3 * "oOeaum.: ")


def add_captions(intensity: FloatImage, rng: np.random.Generator) -> OverlayResult:
    """Adds text, scale bars, arrows and markers in one or two colors. Some text is on a box."""
    side = len(intensity)
    intensity = intensity.copy()
    occluded = np.zeros((side, side), bool)
    for _ in range(rng.integers(1, 3)):
        canvas, box_mask = np.zeros((2, side, side), np.uint8)
        for _ in range(rng.integers(1, 5)):
            _draw_annotation(canvas, box_mask, rng)
        color = _sample_text_color(rng)
        alpha = canvas / np.float32(255)
        if rng.random() < 0.4:
            alpha = blur_image(alpha, rng.uniform(0.5, 1.5))
        intensity[box_mask > 0] = 255 if color.mean() < 128 else 0
        intensity += alpha[..., None] * (color - intensity)
        occluded |= (alpha > 0.5) | (box_mask > 0)
    return intensity, occluded


def add_field_stop(intensity: FloatImage, rng: np.random.Generator) -> OverlayResult:
    """Adds part of an eyepiece's circular aperture, with vignetting and a colored fringe."""
    side = len(intensity)
    radius = side * sample_log_uniform(rng, 0.35, 1.5)
    angle = rng.uniform(0, 2 * np.pi)
    offset = max(radius - side * rng.uniform(0.1, 0.6), 0)
    y, x = np.ogrid[:side, :side]
    distance = np.hypot(
        y - side / 2 - offset * np.sin(angle), x - side / 2 - offset * np.cos(angle)
    )
    distance = distance.astype(np.float32)[..., None]
    edge_width = sample_log_uniform(rng, 2, 60)
    fringe = (rng.normal(0, 0.15, 3) * edge_width).astype(np.float32)
    if rng.random() >= 0.5:
        fringe[:] = 0
    transmission = ((radius + fringe - distance) / edge_width).clip(rng.uniform(0, 0.08), 1)
    vignette = 1 - rng.uniform(0.1, 0.55) * np.minimum(distance / radius, 1) ** rng.uniform(2, 4)
    color_cast = rng.uniform(0.75, 1, 3).astype(np.float32)
    intensity = intensity * transmission * vignette * (color_cast / color_cast.max())
    return intensity, transmission[..., 1] < 0.35


def add_margin(intensity: FloatImage, rng: np.random.Generator) -> OverlayResult:
    """Adds a constant area beyond straight edges, as left by scanning, padding or rotation."""
    side = len(intensity)
    y, x = np.ogrid[:side, :side]
    occluded = np.zeros((side, side), bool)
    first_angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.3 else rng.integers(4) * np.pi / 2
    for angle in first_angle + np.pi / 2 * np.arange(rng.integers(1, 5)):
        projection = (y - side / 2) * np.sin(angle) + (x - side / 2) * np.cos(angle)
        occluded |= projection > side * rng.uniform(0.2, 0.47)
    fill_value = rng.choice([0, 0, 0, 255, rng.uniform(200, 255), rng.uniform(0, 255)])
    return np.where(occluded[..., None], np.float32(fill_value), intensity), occluded


def _sample_text_color(rng: np.random.Generator) -> NDArray[np.float32]:
    if (choice := rng.random()) < 0.5:
        dark_gray = rng.uniform(0, 60)
        return np.full(3, dark_gray if rng.random() < 0.4 else 0, np.float32)
    if choice < 0.65:
        return np.full(3, 255, np.float32)
    return np.where(rng.integers(0, 2, 3), rng.uniform(150, 255, 3), 0).astype(np.float32)


def _draw_annotation(canvas: NDArray, box_mask: NDArray, rng: np.random.Generator) -> None:
    side = len(canvas)
    x = int(rng.uniform(-0.1, 0.8) * side)
    y = int(rng.uniform(0.05, 1) * side)
    height = sample_log_uniform(rng, 10, 110)
    thickness = max(1, round(height * rng.uniform(0.05, 0.2)))
    if (choice := rng.random()) < 0.6:
        text = "".join(rng.choice(_CHARACTERS, rng.integers(2, 12)))
        font = _FONTS[rng.integers(len(_FONTS))]
        cv2.putText(canvas, text, (x, y), font, height / 25, 255, thickness, cv2.LINE_AA)
        if rng.random() < 0.2:
            (width, ascent), descent = cv2.getTextSize(text, font, height / 25, thickness)
            bottom_right = (x + width + 6, y + descent + 6)
            cv2.rectangle(box_mask, (x - 6, y - ascent - 6), bottom_right, 1, -1)
    elif choice < 0.8:
        bottom_right = (
            x + int(rng.uniform(0.1, 0.6) * side),
            y + int(sample_log_uniform(rng, 2, 30)),
        )
        cv2.rectangle(canvas, (x, y), bottom_right, 255, -1)
    elif choice < 0.92:
        tip = (np.array([x, y]) + rng.normal(0, 50, 2)).astype(int).tolist()
        cv2.arrowedLine(canvas, (x, y), tip, 255, thickness, cv2.LINE_AA, tipLength=0.35)
    else:
        thickness = int(rng.choice([-1, thickness]))
        cv2.circle(canvas, (x, y), int(height / 3), 255, thickness, cv2.LINE_AA)
