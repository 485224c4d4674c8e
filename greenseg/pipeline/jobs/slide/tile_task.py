"""Segmentation of one tile, which is the task that a thread or a cluster's worker runs."""

import threading
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from greenseg import _core
from greenseg.box import Box
from greenseg.model import Model
from greenseg.outlines import Outlines
from greenseg.pipeline.jobs.slide.content_mask import find_content_bounds
from greenseg.pipeline.jobs.slide.plan import SlidePlan

_SESSION_LOCK = threading.Lock()  # a session's scratch is most of the process's memory
_CONTENT_SAMPLES_PER_MARGIN = 10


@dataclass(frozen=True)
class TileObjects:
    """The objects whose centroids lie in a tile, in the pixels of the level that is segmented."""

    values: NDArray[np.float64]
    outlines: Outlines
    cell_outlines: Outlines | None


@dataclass(frozen=True)
class TileSegmentation:
    objects: TileObjects
    tissue_areas_px: NDArray[np.int64]  # of the tile and then of each region; empty in fluorescence
    warnings: list[str]
    cost: dict[str, Any]


@dataclass(frozen=True)
class TileResult:
    preview: NDArray  # the tile's part of the overview
    segmentation: TileSegmentation | None  # None if the tile is blank


def segment_tile(plan: SlidePlan, model: Model, tile: _core.Tile, is_exclusive: bool) -> TileResult:
    """Reads and segments a tile. Exclusive tiles of one process use the core one at a time."""
    read_box = Box(*tile.read_box)
    pixels = plan.open_slide().read(plan.downsample, read_box)
    preview = _sample_preview(plan, pixels, tile)
    if model.modality.is_brightfield:
        cropped_tile = _crop_to_content(plan, model, pixels, tile)
        if cropped_tile is None:
            return TileResult(preview, None)
        tile = cropped_tile
        pixels = pixels[Box(*tile.read_box).get_slices(read_box)]

    with _SESSION_LOCK if is_exclusive else nullcontext(), model.borrow_session() as session:
        pixels, _, core_options = model.prepare_input(pixels, plan.tile_options)
        result = session.segment_tile(pixels, tile, core_options)
    del pixels

    def trace_outlines(labels: NDArray[np.uint32]) -> Outlines:
        outlines = Outlines.from_labels(labels)
        origin = np.array(tile.segment_box[:2], np.int32)
        return replace(outlines, vertices=outlines.vertices + origin)

    cell_outlines = trace_outlines(result.cell_masks.rasterize()) if result.cell_masks else None
    objects = TileObjects(result.values, trace_outlines(result.labels), cell_outlines)
    areas_px = [statistics.tissue_area_px for statistics in result.statistics]
    tissue_areas_px = np.array([] if None in areas_px else areas_px, np.int64)
    return TileResult(
        preview, TileSegmentation(objects, tissue_areas_px, result.warnings, result.cost)
    )


def _sample_preview(plan: SlidePlan, pixels: NDArray, tile: _core.Tile) -> NDArray:
    """Returns the pixels of the write box that lie on the overview's grid."""
    write_box = Box(*tile.write_box)
    step_px = plan.overview_step_px
    left = (plan.roi.x - write_box.x) % step_px
    top = (plan.roi.y - write_box.y) % step_px
    return pixels[write_box.get_slices(Box(*tile.read_box))][top::step_px, left::step_px].copy()


def _crop_to_content(
    plan: SlidePlan, model: Model, pixels: NDArray, tile: _core.Tile
) -> _core.Tile | None:
    """Returns the tile without its blank borders, or None if its write box is blank."""
    planner = plan.make_tile_planner(model)
    step_px = max(planner.min_margin_px // _CONTENT_SAMPLES_PER_MARGIN, 1)
    segment_box = Box(*tile.segment_box)
    segment_pixels = pixels[segment_box.get_slices(Box(*tile.read_box))]
    content = find_content_bounds(model, segment_pixels, segment_box, step_px)
    if content is None or content.intersect(Box(*tile.write_box)).area == 0:
        return None
    return planner.crop_tile_to_content(tile, content)
