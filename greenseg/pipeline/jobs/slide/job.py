"""The job of a slide. Objects are numbered in raster order of the tiles, wherever those ran."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from greenseg import _core
from greenseg.box import Box
from greenseg.drawing import dim_outside_regions, draw_outlines
from greenseg.export.density import DensityGrid
from greenseg.export.heat_map import Overview, add_color_bar, render_heat_map
from greenseg.export.output_directory import INCOMPLETE_MARKER, OutputDirectory
from greenseg.export.record import InputRecord
from greenseg.export.report import CROP_SIDE_UM, ReportImages
from greenseg.io.formats import CorruptImageError
from greenseg.io.input_spec import InputSpec
from greenseg.outlines import Outlines
from greenseg.pipeline.jobs.fingerprint import compute_fingerprint
from greenseg.pipeline.jobs.job import Job, add_output_paths, run_job
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.pipeline.jobs.slide.checkpoints import Checkpoints
from greenseg.pipeline.jobs.slide.label_writer import write_slide_labels
from greenseg.pipeline.jobs.slide.overview import OverviewBuilder, render_display_rgb
from greenseg.pipeline.jobs.slide.plan import SlidePlan, plan_slide
from greenseg.pipeline.jobs.slide.tile_batch import TileBatch
from greenseg.pipeline.jobs.slide.tile_grid import TileGrid, select_content_tiles
from greenseg.pipeline.jobs.slide.tile_task import (
    TileObjects,
    TileResult,
    TileSegmentation,
    segment_tile,
)
from greenseg.pipeline.jobs.workers import Workers
from greenseg.result_schema import ResultSchema
from greenseg.results import ObjectBatch, Result, add_costs
from greenseg.threads import map_ordered

_MIN_WARNING_FRACTION = 0.25  # of the segmented tiles, for their warning to apply to the slide
_LOCAL_SLIDE_LOCK = threading.Lock()
# A slide on a cluster has a local thread for each of its tiles in flight.
_CLUSTER_SLIDE_SEMAPHORE = threading.Semaphore(16)


class SlideJob(Job):
    """Segments a slide's tiles as independent tasks, and stitches them in raster order.

    Attributes:
        read_errors: By tile index, the error message of each tile that could not be read.
    """

    default_exports = ("geojson", "overlay", "csv", "report", "density")
    exports_concurrently = False

    def __init__(
        self,
        plan: SlidePlan,
        config: JobConfig,
        workers: Workers,
        checkpoint_directory: Path,
        fingerprint: str,
    ) -> None:
        super().__init__(plan.spec, config, plan.image_info)
        model = config.model
        self.metadata_warnings = plan.metadata_warnings
        self.read_errors: dict[int, str] = {}
        self._plan = plan
        self._workers = workers
        self._grid = TileGrid(plan, model)
        cache_key = fingerprint, plan.calibration.core, plan.downsample, self._grid.side_px
        self.checkpoints = Checkpoints(checkpoint_directory, cache_key)
        self._tile_indices = workers.run_task(
            select_content_tiles, plan, model, self._grid.included_tiles
        )
        self.progress_bar = _make_progress_bar(plan.spec, len(self._tile_indices))

        core_options = plan.make_core_options(model)
        pixel_layout = np.zeros((1, 1, plan.sample_channel_count), np.uint8)
        empty_result = _core.Session(model.core).make_empty_result(pixel_layout, core_options)
        self._schema = ResultSchema.from_core(empty_result, model.core, plan.tile_options)
        self._stitcher = _core.SlideStitcher(self._grid.planner, empty_result, core_options)
        self._first_ids: dict[int, int] = {}  # by tile index, for the tiles that have objects
        self._overview_builder = OverviewBuilder(plan, model)
        self._density_grid = DensityGrid(
            plan.roi.scale(plan.downsample).intersect(plan.full_bounds),
            plan.tile_options.pixel_size_um,
            plan.calibration.nominal_pixel_size_um,
            self._schema,
        )

    def segment(self) -> Iterator[ObjectBatch]:
        plan = self._plan
        object_count = 0
        cost = plan.calibration.cost
        tile_warnings: list[list[str]] = []
        results = map_ordered(
            self._load_or_segment, self._tile_indices, self._workers.max_in_flight
        )
        for index, result in zip(self._tile_indices, results, strict=True):
            self.progress_bar.update()
            if result is None:
                continue
            write_box = Box(*self._grid.included_tiles[index].write_box)
            self._overview_builder.add_preview(write_box, result.preview)
            if result.segmentation is None:
                continue
            cost = add_costs(cost, result.segmentation.cost)
            tile_warnings.append(result.segmentation.warnings)
            objects = self._stitch_tile(index, result.segmentation)
            if len(objects.values) > 0:
                self._first_ids[index] = object_count + 1
                batch = TileBatch(plan, self._schema, objects, object_count + 1)
                object_count += len(objects.values)
                self._density_grid.add_objects(batch.measurements)
                yield batch

        self.config.model.release_memory()
        self.result = Result(
            self._schema,
            self._stitcher.statistics,
            plan.calibration,
            self._merge_warnings(tile_warnings, object_count > 0),
            cost,
            plan.tile_options.pixel_size_um,
            downsample=plan.downsample,
        )
        if object_count == 0:
            yield self._make_empty_batch()

    def write_labels(self, file: IO[bytes], cells: bool) -> None:
        def rasterize_box(labels: NDArray[np.uint32], box: Box) -> None:
            for batch in self._load_batches_near(box):
                batch.rasterize_objects(labels, box, batch.first_id, cells)

        write_slide_labels(
            file,
            self._plan.full_bounds,
            rasterize_box,
            self.result.pixel_size_um,
            self.export_metadata,
            thread_count=1 if self._workers.max_in_flight == 1 else 2,
        )

    def render_overlay(self) -> NDArray[np.uint8]:
        heat_map = render_heat_map(self._overview, self._density_grid)
        return add_color_bar(heat_map, self._density_grid)

    def compute_density_grid(self) -> DensityGrid:
        return self._density_grid

    def make_report_images(self) -> ReportImages:
        crop_side_px = round(CROP_SIDE_UM / self._plan.calibration.nominal_pixel_size_um)
        return ReportImages(self._density_grid, self._overview, crop_side_px, self._render_crop)

    def make_record(self) -> InputRecord:
        return super().make_record().replace(downsample=self._plan.downsample)

    def format_read_errors(self, stem: str) -> str:
        index = min(self.read_errors)
        tiles = self._grid.included_tiles
        x, y, width, height = Box(*tiles[index].write_box).scale(self._plan.downsample)
        return (
            f"{len(self.read_errors)} of {len(tiles)} tiles could not be read, the first of them "
            f"{width} x {height} pixels at x = {x}, y = {y}: {self.read_errors[index]}; "
            f"the results without them are named {stem}{INCOMPLETE_MARKER}"
        )

    @cached_property
    def _overview(self) -> Overview:
        return self._overview_builder.build_overview()

    def _load_or_segment(self, index: int) -> TileResult | None:
        """Returns a tile's result from its checkpoint or from a task, or None on a read error."""
        if result := self.checkpoints.load_tile(index):
            return result
        tile = self._grid.included_tiles[index]
        is_local = self._workers.executor is None
        try:
            result = self._workers.run_task(
                segment_tile, self._plan, self.config.model, tile, is_local
            )
        except CorruptImageError as error:
            self.read_errors[index] = str(error)
            return None
        self.checkpoints.save_tile(index, result)
        return result

    def _stitch_tile(self, index: int, segmentation: TileSegmentation) -> TileObjects:
        objects = segmentation.objects
        values, outlines, cell_outlines = self._stitcher.add_tile(
            self._grid.tiles[index],
            objects.values,
            objects.outlines.get_arrays(),
            None if objects.cell_outlines is None else objects.cell_outlines.get_arrays(),
            segmentation.tissue_areas_px,
        )
        stitched = TileObjects(
            values, Outlines(*outlines), None if cell_outlines is None else Outlines(*cell_outlines)
        )
        if not np.array_equal(stitched.outlines.vertices, objects.outlines.vertices):
            self.checkpoints.save_stitched_objects(index, stitched)
        return stitched

    def _merge_warnings(self, tile_warnings: list[list[str]], has_objects: bool) -> list[str]:
        warnings = self._plan.calibration.core.get_warnings(has_objects)
        tile_counts = Counter(warning for entry in tile_warnings for warning in entry)
        for warning, tile_count in tile_counts.items():
            if tile_count >= _MIN_WARNING_FRACTION * len(tile_warnings) and warning not in warnings:
                warnings.append(warning)
        if self.read_errors:
            warnings.append(f"{len(self.read_errors)} tiles could not be read")
        return warnings

    def _make_empty_batch(self) -> TileBatch:
        outlines = Outlines.from_labels(np.zeros((1, 1), np.uint32))
        objects = TileObjects(np.zeros((0, len(self._schema.columns))), outlines, None)
        return TileBatch(self._plan, self._schema, objects, 1)

    def _load_batches_near(self, box: Box) -> Iterator[TileBatch]:
        for index in self._grid.find_tiles_near(box):
            if first_id := self._first_ids.get(index):
                objects = self.checkpoints.load_stitched_objects(index)
                yield TileBatch(self._plan, self._schema, objects, first_id)

    def _render_crop(self, box: Box) -> NDArray[np.uint8] | None:
        """Returns a full-resolution box with its outlines, or None if it cannot be read."""
        try:
            pixels = self._workers.run_task(_read_full_resolution, self._plan, box)
        except CorruptImageError:
            return None
        rgb = render_display_rgb(self._plan, self.config.model, pixels)
        dim_outside_regions(rgb, self._plan.regions, box)
        for batch in self._load_batches_near(box):
            labels = np.zeros(rgb.shape[:2], np.uint32)
            batch.rasterize_objects(labels, box, first_id=1)
            draw_outlines(rgb, labels, batch)
        return rgb


def process_slide(
    spec: InputSpec, config: JobConfig, directory: OutputDirectory, stem: str, workers: Workers
) -> InputRecord:
    """Segments a slide and commits its exports. Runs of one slide and directory are serialized.

    Raises:
        CorruptImageError: Some tiles could not be read. The exports are written as incomplete.
    """
    concurrency_limit = _CLUSTER_SLIDE_SEMAPHORE if workers.executor else _LOCAL_SLIDE_LOCK
    with concurrency_limit, directory.acquire_lock(spec.id):
        start_time = time.perf_counter()
        fingerprint = compute_fingerprint(spec, config)
        plan = workers.run_task(plan_slide, spec, config)
        checkpoint_directory = directory.manifest_directory / f"{spec.id}.tiles"
        job = SlideJob(plan, config, workers, checkpoint_directory, fingerprint)
        with (
            job.progress_bar,
            directory.open_exports(
                spec, stem, job.export_names, fingerprint, job.checkpoints.directory
            ) as pending,
        ):
            record = run_job(job, pending.files)
            pending.is_complete = not job.read_errors
        if job.read_errors:
            raise CorruptImageError(job.format_read_errors(pending.stem))
        job.checkpoints.delete_all()
        record = record.replace(seconds=time.perf_counter() - start_time)
        return add_output_paths(record, directory, pending)


def _read_full_resolution(plan: SlidePlan, box: Box) -> NDArray:
    return plan.open_slide().read(1, box)


def _make_progress_bar(spec: InputSpec, tile_count: int) -> tqdm:
    return tqdm(
        desc=ascii(spec.path.name)[1:-1],
        total=tile_count,
        unit="tile",
        delay=1,
        mininterval=0.3 if sys.stderr.isatty() else 10,
        miniters=1,
        leave=False,
        smoothing=0.05,
    )
