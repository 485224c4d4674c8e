"""The decisions that apply to all tiles of a slide: its calibration and the level to read."""

from dataclasses import dataclass

from greenseg import _core
from greenseg.box import Box
from greenseg.calibration import Calibration
from greenseg.core_options import make_core_options
from greenseg.export.heat_map import MAX_OVERVIEW_SIDE_PX
from greenseg.io.image_file import ImagePlane, open_cached_file
from greenseg.io.input_spec import InputSpec
from greenseg.io.scene import MAX_IN_MEMORY_PIXELS, Header, ReaderOptions
from greenseg.model import Model
from greenseg.options import SegmentOptions
from greenseg.pipeline.jobs.job import ImageInfo
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.pipeline.jobs.slide.sampling import read_calibration_sample
from greenseg.regions import Regions
from greenseg.ring import parse_ring

_MAX_LEVEL_SCALE_RATIO = 1.05  # of a level's pixel size to the model's working pixel size
_MAX_THUMBNAIL_PIXEL_SIZE_UM = 4.5  # with larger pixels, a single nucleus would look blank
_MIN_THUMBNAIL_DOWNSAMPLE = 4  # relative to the level that is segmented


@dataclass(frozen=True)
class SlidePlan:
    """A slide's plan, which is sent with every tile.

    Attributes:
        calibration: The calibration at full resolution.
        regions: The regions at full resolution.
        downsample: The downsample of the level that is segmented.
        tile_options: The options for that level's pixels. Only `pixel_size_um`, which does not
            affect a tile, refers to full resolution.
        roi: The part of that level that the regions cover, or all of it.
        thumbnail_downsample: The downsample of a level on which blank tiles are found, if any.
    """

    spec: InputSpec
    reader_options: ReaderOptions
    image_info: ImageInfo
    metadata_warnings: list[str]
    calibration: Calibration
    regions: Regions | None
    downsample: int
    tile_options: SegmentOptions
    roi: Box
    thumbnail_downsample: int | None
    sample_channel_count: int

    @property
    def full_bounds(self) -> Box:
        return self.image_info.header.levels[1]

    @property
    def level_bounds(self) -> Box:
        return self.image_info.header.levels[self.downsample]

    @property
    def overview_step_px(self) -> int:
        """The number of the level's pixels per pixel of the overview."""
        return -(-max(self.roi.width, self.roi.height, 1) // MAX_OVERVIEW_SIDE_PX)

    def open_slide(self) -> ImagePlane:
        return open_cached_file(self.spec, self.reader_options).get_plane(self.spec.plane)

    def make_core_options(self, model: Model) -> _core.Options:
        return make_core_options(model.core, self.tile_options, 1)

    def make_tile_planner(self, model: Model) -> _core.TilePlanner:
        bounds = self.level_bounds
        core_options = self.make_core_options(model)
        return _core.TilePlanner(model.core, bounds.width, bounds.height, core_options)


def plan_slide(spec: InputSpec, config: JobConfig) -> SlidePlan:
    model = config.model
    slide = config.open_image(spec)
    header = slide.header
    is_small = header.levels[1].area <= MAX_IN_MEMORY_PIXELS
    regions = config.add_regions(config.options, spec, slide).get_regions()
    sample = read_calibration_sample(slide, model, is_small)
    options, metadata_warnings = config.resolve_options(slide, lambda: sample)
    sample_pixels, options, _ = model.prepare_input(sample, options)
    calibration = model.calibrate(sample_pixels, options=options)
    model.release_memory()  # the sample's buffers are larger than those of a tile

    downsample = 1
    thumbnail_downsample = None
    # Fluorescence is read at full resolution, because its intensities are measured.
    if model.modality.is_brightfield:
        if not is_small:
            downsample = _select_downsample(header, model, calibration)
        thumbnail_downsample = _select_thumbnail_downsample(header, downsample, calibration)
    ring_px = parse_ring(options.ring).to_pixels(options.pixel_size_um)
    level_regions = regions.downsample(downsample) if regions else None
    level_bounds = header.levels[downsample]
    return SlidePlan(
        spec=spec,
        reader_options=config.make_reader_options(spec.plane),
        image_info=ImageInfo.from_image(slide),
        metadata_warnings=metadata_warnings,
        calibration=calibration,
        regions=regions,
        downsample=downsample,
        tile_options=options.replace(
            calibration=Calibration.from_core(calibration.core.downsample(downsample), model.core),
            ring=max(ring_px / downsample, 1) if ring_px else None,
            regions=level_regions,
        ),
        roi=level_regions.compute_bounds(level_bounds) if level_regions else level_bounds,
        thumbnail_downsample=thumbnail_downsample,
        sample_channel_count=sample_pixels.shape[2],
    )


def _select_downsample(header: Header, model: Model, calibration: Calibration) -> int:
    """Returns the coarsest level that is as fine as the model's working scale."""
    spacing = model.core.working_pixel_size_um * 1000 / calibration.core.pixel_nm
    max_downsample = max(spacing * _MAX_LEVEL_SCALE_RATIO, 1)
    return max(downsample for downsample in header.levels if downsample <= max_downsample)


def _select_thumbnail_downsample(
    header: Header, level_downsample: int, calibration: Calibration
) -> int | None:
    candidates = (
        downsample
        for downsample in header.levels
        if downsample >= _MIN_THUMBNAIL_DOWNSAMPLE * level_downsample
        and downsample * calibration.core.pixel_nm <= 1000 * _MAX_THUMBNAIL_PIXEL_SIZE_UM
    )
    return max(candidates, default=None)
