"""The job of an image that fits in memory."""

from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from greenseg import _core
from greenseg.box import Box
from greenseg.drawing import overlay
from greenseg.export.image_writers import write_label_image
from greenseg.io.image_file import ImagePlane
from greenseg.io.input_spec import InputSpec
from greenseg.options import SegmentOptions
from greenseg.pipeline.jobs.job import ImageInfo, Job
from greenseg.pipeline.jobs.job_config import ImageLike, JobConfig
from greenseg.results import ObjectBatch
from greenseg.segmentation import Segmentation

if TYPE_CHECKING:
    from greenseg.export.density import DensityGrid
    from greenseg.export.report import ReportImages

# Above this size, the exports need the memory that the session would otherwise keep.
_MAX_PIXELS_WITH_CACHED_SESSION = 2**22


class InMemoryJob(Job):
    """Implements the raster exports from an image's pixels and its Segmentation."""

    result: Segmentation

    def __init__(self, spec: InputSpec, config: JobConfig, image: ImageLike) -> None:
        self.pixels = image.pixels  # decoded before the job's timer starts
        self.axes = image.axes
        super().__init__(spec, config, ImageInfo.from_image(image))

    def write_labels(self, file: IO[bytes], cells: bool) -> None:
        labels = self.result.cell_labels if cells else self.result.labels
        assert labels is not None  # JobConfig.validate_options requires a ring for cells
        write_label_image(file, labels, self.result.pixel_size_um, self.export_metadata)

    def render_overlay(self) -> NDArray[np.uint8]:
        return overlay(self.pixels, self.result, self.axes)

    def compute_density_grid(self) -> "DensityGrid | None":
        from greenseg.export.density import DensityGrid

        result = self.result
        if result.modality.needs_full_frame:
            return None
        grid = DensityGrid(
            Box(0, 0, *result.labels.shape[::-1]),
            result.pixel_size_um,
            result.calibration.nominal_pixel_size_um,
            result.schema,
        )
        grid.add_objects(result.measurements)
        return grid

    def make_report_images(self) -> "ReportImages | None":
        from greenseg.export.heat_map import MAX_OVERVIEW_SIDE_PX, Overview
        from greenseg.export.report import CROP_SIDE_UM, ReportImages

        if (grid := self.compute_density_grid()) is None:
            return None
        result = self.result
        rgb = self.render_overlay()
        long_side_px = max(result.labels.shape)
        step = -(-long_side_px // MAX_OVERVIEW_SIDE_PX)
        pixels = result.modality.convert_pixels(self.pixels, self.axes)[::step, ::step]
        tissue_mask = _core.compute_tissue_mask(
            self.config.model.core,
            result.modality.to_display_rgb(np.ascontiguousarray(pixels), result.channel),
            result.calibration.core.pixel_nm * step,
        )
        if result.regions:
            tissue_mask &= result.regions.downsample(step).rasterize_mask(
                grid.extent.scale(1, step)
            )
        overview = Overview(np.ascontiguousarray(rgb[::step, ::step]), step, tissue_mask)
        crop_side_px = round(CROP_SIDE_UM / result.calibration.nominal_pixel_size_um)
        crop_side_px = min(crop_side_px, max(long_side_px // 3, 1))
        return ReportImages(
            grid, overview, crop_side_px, lambda box: rgb[box.get_slices(grid.extent)]
        )


class ImageJob(InMemoryJob):
    """Segments an image from a file."""

    def __init__(self, spec: InputSpec, config: JobConfig, image: ImagePlane) -> None:
        super().__init__(spec, config, image)
        self.image = image

    def segment(self) -> Iterator[ObjectBatch]:
        options, self.metadata_warnings = self.config.resolve_options(self.image)
        self.result = self.segment_pixels(self.config.add_regions(options, self.spec, self.image))
        if self.result.labels.size > _MAX_PIXELS_WITH_CACHED_SESSION:
            self.config.model.release_memory()
        yield self.result

    def segment_pixels(self, options: SegmentOptions) -> Segmentation:
        return self.config.model.segment(self.pixels, options=options)
