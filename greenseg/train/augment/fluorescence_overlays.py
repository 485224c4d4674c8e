"""Draws the masks of what is added after acquisition: text, bars, frames, arrows and margins."""

import string

import cv2
import numpy as np
from numpy.typing import NDArray

from greenseg.train.augment.transforms import FloatImage, sample_log_uniform

_CHARACTERS = list(string.ascii_letters + 5 * string.digits + 8 * " " + ".:%=-+()")
_FONTS = (
    cv2.FONT_HERSHEY_SIMPLEX,
    cv2.FONT_HERSHEY_DUPLEX,
    cv2.FONT_HERSHEY_COMPLEX,
    cv2.FONT_HERSHEY_SIMPLEX | cv2.FONT_ITALIC,
)
_FONT_HEIGHT_PX = 22  # at a font scale of 1


def draw_annotations(side: int, diameter_px: float, rng: np.random.Generator) -> FloatImage:
    """Returns the alpha mask of random annotations, scaled to a nucleus of `diameter_px`."""
    canvas = np.zeros((side, side), np.uint8)
    for _ in range(rng.integers(1, 5)):
        shape_index = rng.choice(4, p=[0.6, 0.23, 0.07, 0.1])
        draw_shape = (_draw_text, _draw_scale_bar, _draw_box, _draw_arrow)[shape_index]
        draw_shape(canvas, diameter_px, rng)
    alpha = (canvas / 255).astype(np.float32)
    return (alpha > rng.uniform(0, 0.6)).astype(np.float32) if rng.random() < 0.5 else alpha


def draw_frame(side: int, diameter_px: float, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Returns the mask of the border around an image in a figure or a screenshot."""
    width = int(np.clip(round(diameter_px * sample_log_uniform(rng, 0.02, 0.7)), 1, side // 4))
    return np.pad(np.zeros((side - 2 * width,) * 2, bool), width, constant_values=True)


def draw_margin(side: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Returns the mask of the unscanned area of a stitched, padded or rotated image."""
    y, x = np.mgrid[-0.5 : 0.5 : side * 1j, -0.5 : 0.5 : side * 1j]
    rotation = rng.integers(4) * np.pi / 2 + (rng.uniform(0, np.pi) if rng.random() < 0.3 else 0)
    first_mask, second_mask = (
        x * np.cos(angle) + y * np.sin(angle) > rng.uniform(0, 0.5)
        for angle in (rotation, rotation + np.pi / 2)
    )
    return (first_mask, first_mask | second_mask, first_mask & second_mask)[rng.integers(3)]


def _draw_text(canvas: NDArray[np.uint8], diameter_px: float, rng: np.random.Generator) -> None:
    height = max(diameter_px * sample_log_uniform(rng, 0.25, 4), 5)
    thickness = max(round(height * rng.uniform(0.06, 0.24)), 1)
    x = rng.integers(-len(canvas) // 8, len(canvas) * 3 // 4)
    y = rng.integers(len(canvas))
    font = _FONTS[rng.integers(len(_FONTS))]
    font_scale = height / _FONT_HEIGHT_PX
    for line_index in range(rng.integers(1, 4)):
        text = "".join(rng.choice(_CHARACTERS, rng.integers(1, 12)))
        origin = (int(x), int(y + 1.6 * height * line_index))
        cv2.putText(canvas, text, origin, font, font_scale, 255, thickness, cv2.LINE_AA)


def _draw_scale_bar(
    canvas: NDArray[np.uint8], diameter_px: float, rng: np.random.Generator
) -> None:
    thickness = diameter_px * sample_log_uniform(rng, 0.08, 2)
    length = max(diameter_px * sample_log_uniform(rng, 1.2, 14), 4 * thickness)
    size = np.array([length, thickness] if rng.random() < 0.8 else [thickness, length])
    corner = rng.uniform(0, len(canvas), 2) - size / 2
    cv2.rectangle(canvas, _truncate_point(corner), _truncate_point(corner + size), 255, cv2.FILLED)


def _draw_box(canvas: NDArray[np.uint8], diameter_px: float, rng: np.random.Generator) -> None:
    thickness = max(round(diameter_px * sample_log_uniform(rng, 0.03, 0.8)), 1)
    top_left = rng.uniform(-0.3, 0.7, 2) * len(canvas)
    bottom_right = top_left + diameter_px * rng.uniform(3, 10, 2)
    cv2.rectangle(canvas, _truncate_point(top_left), _truncate_point(bottom_right), 255, thickness)


def _draw_arrow(canvas: NDArray[np.uint8], diameter_px: float, rng: np.random.Generator) -> None:
    tip = rng.uniform(0, len(canvas), 2)
    angle = rng.uniform(0, 2 * np.pi)
    tail = tip + diameter_px * rng.uniform(1, 5) * np.array([np.cos(angle), np.sin(angle)])
    width = max(round(diameter_px * rng.uniform(0.05, 0.3)), 1)
    cv2.arrowedLine(
        canvas, _truncate_point(tail), _truncate_point(tip), 255, width, cv2.LINE_AA, tipLength=0.3
    )


def _truncate_point(point: NDArray) -> tuple[int, int]:
    return int(point[0]), int(point[1])
