"""A low-resolution image of a slide or an image, colored by the density of its nuclei."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from greenseg.box import Box
from greenseg.export.density import DensityGrid, compute_heat_colors

MAX_OVERVIEW_SIDE_PX = 1600
_MIN_WIDTH_PX = 480
_TICK_COUNT = 4


@dataclass(frozen=True)
class Overview:
    """A downsampled image whose pixel (0, 0) lies at the corner of a density grid's extent."""

    rgb: NDArray[np.uint8]
    downsample: int
    tissue_mask: NDArray[np.bool_]  # limited to the regions, if there are any


def render_heat_map(overview: Overview, grid: DensityGrid) -> Image.Image:
    """Blends the densities over the overview. Empty tissue is blue, and background is unchanged."""
    height, width = overview.tissue_mask.shape
    fractions = (grid.densities / grid.color_scale_max).reshape(grid.shape).astype(np.float32)
    column_count, row_count = (
        side * overview.downsample / grid.side_px for side in (width, height)
    )
    source_box = 0, 0, min(column_count, grid.shape[1]), min(row_count, grid.shape[0])
    resized = Image.fromarray(fractions).resize(
        (width, height), Image.Resampling.BILINEAR, source_box
    )
    levels = (np.asarray(resized).clip(0, 1) * 255).astype(np.uint8)
    colors = Image.fromarray(compute_heat_colors(np.linspace(0, 1, 256))[levels])
    tissue_opacity = np.where(overview.tissue_mask, np.uint8(130), np.uint8(0))
    opacity = np.maximum(tissue_opacity, levels.clip(0, 65) * np.uint8(2))
    return Image.composite(colors, Image.fromarray(overview.rgb), Image.fromarray(opacity))


def add_color_bar(image: Image.Image, grid: DensityGrid) -> NDArray[np.uint8]:
    font_size = max(image.width // 70, 12)
    canvas_size = max(image.width, _MIN_WIDTH_PX), image.height + 5 * font_size
    canvas = Image.new("RGB", canvas_size, "white")
    canvas.paste(image)
    bar_width = min(canvas.width - 6 * font_size, 40 * font_size)
    bar = Box(2 * font_size, image.height + 2 * font_size, bar_width, font_size)
    colors = compute_heat_colors(np.linspace(0, 1, bar.width))[None].repeat(bar.height, axis=0)
    canvas.paste(Image.fromarray(colors), (bar.x, bar.y))
    draw = ImageDraw.Draw(canvas)
    title_position = bar.x, bar.y - font_size // 3
    draw.text(title_position, f"Nuclei {grid.unit}", "black", anchor="ls", font_size=font_size)
    for tick in range(_TICK_COUNT + 1):
        position = bar.x + bar.width * tick // _TICK_COUNT, bar.y + font_size * 4 // 3
        text = f"{grid.color_scale_max * tick / _TICK_COUNT:,g}"
        if tick == _TICK_COUNT:
            text += "+"
        draw.text(position, text, "black", anchor="mt", font_size=font_size)
    return np.asarray(canvas)
