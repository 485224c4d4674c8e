"""The HTML report of one input: statistics, warnings, a density map and crops for inspection."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ImageDraw

from greenseg.box import Box
from greenseg.export import page
from greenseg.export.density import DensityGrid
from greenseg.export.heat_map import Overview, add_color_bar, render_heat_map
from greenseg.export.page import Html, make_tag
from greenseg.export.record import InputRecord

CROP_SIDE_UM = 110
_CROPS_PER_CATEGORY = 3
_CROP_DISPLAY_WIDTH_PX = 340
_MAX_DISPLAY_WIDTH_PX = 1100
# The heading and the number format of each summary statistic.
_STATISTIC_FORMATS = {
    "count": ("Count", ",d"),
    "tissue_area_mm2": ("Tissue, mm\u00b2", ".4g"),
    "nuclei_per_mm2": ("Nuclei a mm\u00b2", ",.0f"),
    "median_area_um2": ("Median area, \u00b5m\u00b2", ".1f"),
    "median_volume_um3": ("Median volume, \u00b5m\u00b3", ".1f"),
    "positive_percent": ("Positive, %", ".1f"),
    "h_score": ("H-score", ".0f"),
}
# The heading and the instruction of each category of crops.
_CROP_CATEGORIES = {
    "dense": ("The densest places", "Look for nuclei that are merged or left out."),
    "sparse": ("The sparsest tissue", "Look for missed nuclei, and for outlines on other things."),
    "uncertain": ("The least certain places", "These squares have the lowest mean confidence."),
}


class ReportImages(NamedTuple):
    grid: DensityGrid
    overview: Overview
    crop_side_px: int
    #: Returns a box at full resolution with its outlines, or None if the box cannot be read.
    render_crop: Callable[[Box], NDArray[np.uint8] | None]


class _Crop(NamedTuple):
    category: str
    square_index: int
    box: Box


def render_density_report(title: str, record: InputRecord, images: ReportImages) -> bytes:
    grid, overview, crop_side_px, render_crop = images
    heat_map = render_heat_map(overview, grid)
    draw = ImageDraw.Draw(heat_map)
    font_size = max(heat_map.width // 60, 12)
    text_style: dict[str, Any] = {"stroke_width": 2, "stroke_fill": "black", "font_size": font_size}
    crops_by_category: dict[str, list[Html]] = {}
    crops = _select_crops(grid, overview, crop_side_px)
    for number, (category, square_index, box) in enumerate(crops, start=1):
        corner = np.subtract(box[:2], grid.extent[:2]) / overview.downsample
        right, bottom = corner + np.divide(box[2:], overview.downsample)
        draw.rectangle((*corner, right, bottom), outline="black", width=2)
        draw.text((corner[0] + 4, corner[1] + 2), str(number), "white", **text_style)
        if (rgb := render_crop(box)) is not None:
            caption = f"{number}. At x = {box.x}, y = {box.y}; "
            caption += f"{grid.densities[square_index]:,.0f} nuclei {grid.unit} in its square"
            figure = page.make_figure(rgb, _CROP_DISPLAY_WIDTH_PX, caption, "jpeg")
            crops_by_category.setdefault(category, []).append(figure)
    legend = (
        page.join_html([page.make_swatch(color), f" {group}\u2003"])
        for group, color in grid.schema.group_colors.items()
    )
    body = [
        *_render_header(record),
        make_tag("h2", "Density"),
        _make_wide_figure(add_color_bar(heat_map, grid), "The numbers mark the crops below."),
        make_tag("p", *legend),
    ]
    for category, (heading, instruction) in _CROP_CATEGORIES.items():
        if category in crops_by_category:
            body += [make_tag("h2", heading), make_tag("p", instruction)]
            body += crops_by_category[category]
    return page.render_document(title, *body)


def render_overlay_report(title: str, record: InputRecord, overlay: NDArray[np.uint8]) -> bytes:
    """Renders the report of an ultrasound frame or a z-stack, which have no density."""
    figure = _make_wide_figure(overlay, "The outlines")
    return page.render_document(title, *_render_header(record), figure)


def _make_wide_figure(rgb: NDArray[np.uint8], caption: str) -> Html:
    return page.make_figure(rgb, min(rgb.shape[1], _MAX_DISPLAY_WIDTH_PX), caption, "jpeg")


def _render_header(record: InputRecord) -> Iterator[Html]:
    for warning in record.warnings:
        yield make_tag("p", make_tag("strong", f"Warning: {warning}"), role="alert")
    yield _render_statistics(record)
    yield make_tag("p", _format_settings(record))


def _render_statistics(record: InputRecord) -> Html:
    totals = record.to_dict()
    rows = [("All regions" if record.regions else "Whole picture", totals)]
    rows += [(summary["region"], summary) for summary in record.regions or ()]
    keys = [key for key in _STATISTIC_FORMATS if totals.get(key) is not None]
    class_names = list(record.class_counts or ())

    def format_cells(summary: dict[str, Any]) -> Iterator[str]:
        for key in keys:
            yield "" if summary[key] is None else format(summary[key], _STATISTIC_FORMATS[key][1])
        yield from (f"{summary['class_counts'][name]:,d}" for name in class_names)

    header = ["", *(_STATISTIC_FORMATS[key][0] for key in keys), *class_names]
    return page.make_table(header, ((name, *format_cells(summary)) for name, summary in rows))


def _format_settings(record: InputRecord) -> str:
    text = f"The model is {Path(record.model or '').name}. "
    if record.pixel_size_um:
        source = "as given" if record.pixel_size_source == "flag" else "from the file"
        text += f"A pixel is {record.pixel_size_um:.4g} \u00b5m, {source}."
    else:
        text += "The pixel size is unknown, so nothing is in micrometres; give --pixel-size."
    if record.positive_thresholds:
        thresholds = ", ".join(f"{threshold:g}" for threshold in record.positive_thresholds)
        text += f" Nuclei are positive above {thresholds}."
    return text


def _select_crops(grid: DensityGrid, overview: Overview, side_px: int) -> list[_Crop]:
    """Returns the top crops of each category, spaced apart and ordered by category."""

    def compute_tissue_fraction(square: Box) -> float:
        box = square._replace(x=square.x - grid.extent.x, y=square.y - grid.extent.y)
        mask = overview.tissue_mask[box.scale(1, overview.downsample).get_slices(Box(0, 0, 0, 0))]
        return mask.mean() if mask.size else 0

    tissue_fractions = np.array([*map(compute_tissue_fraction, grid.squares)])
    counts = grid.counts
    is_tissue = tissue_fractions > 0.7 * tissue_fractions.max()
    has_several_nuclei = counts >= min(4, max(counts.max(), 1))
    sort_keys = {
        "dense": np.where(counts > 0, -counts, np.nan),
        "sparse": np.where(is_tissue, grid.densities - tissue_fractions, np.nan),
        "uncertain": np.where(has_several_nuclei, grid.mean_confidences, np.nan),
    }
    rankings = {
        category: np.argsort(keys)[: np.count_nonzero(~np.isnan(keys))]
        for category, keys in sort_keys.items()
    }
    min_gap_px = max(max(grid.extent.width, grid.extent.height) // 12 - side_px, 0)
    crops: list[_Crop] = []
    for category in [*_CROP_CATEGORIES] * _CROPS_PER_CATEGORY:
        ranking = rankings[category]
        for square_index in ranking[: 1 + len(ranking) // 3].tolist():
            square = grid.squares[square_index]
            x = square.x + square.width // 2
            y = square.y + square.height // 2
            if category == "uncertain":
                x, y = map(int, grid.min_confidence_objects[square_index, 1:])
            box = Box(x - side_px // 2, y - side_px // 2, side_px, side_px).clamp_to_bounds(
                grid.extent
            )
            if not any(box.expand(min_gap_px).intersect(crop.box).area for crop in crops):
                crops.append(_Crop(category, square_index, box))
                break
    return sorted(crops, key=lambda crop: [*_CROP_CATEGORIES].index(crop.category))
