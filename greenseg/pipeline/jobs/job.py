"""The segmentation and export of one input. Each type of input is a subclass of `Job`."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import IO, TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from greenseg.export.exporter import Exporter
from greenseg.export.metadata import ExportMetadata
from greenseg.export.output_directory import OutputDirectory, PendingExports
from greenseg.export.record import InputRecord
from greenseg.export.registry import EXPORTERS
from greenseg.io.input_spec import InputSpec
from greenseg.io.scene import Header, PlaneCoordinates
from greenseg.pipeline.jobs.job_config import ImageLike, JobConfig
from greenseg.results import ObjectBatch, Result
from greenseg.threads import count_usable_cores, map_ordered

if TYPE_CHECKING:
    from greenseg.export.density import DensityGrid
    from greenseg.export.report import ReportImages


class ImageInfo(NamedTuple):
    """The metadata of an image without its open file, so that a worker can return it."""

    header: Header
    position: (
        PlaneCoordinates  # the scene, t and z, for those axes on which the file has several images
    )

    @classmethod
    def from_image(cls, image: ImageLike) -> "ImageInfo":
        return cls(image.header, image.position)


class Job(ABC):
    """One input on its way through the pipeline. It implements `export.SegmentedInput`.

    Attributes:
        result: The totals, which are available once `segment` is exhausted.
        metadata_warnings: The warnings from `JobConfig.resolve_options`.
    """

    default_exports: ClassVar[tuple[str, ...]] = ("labels", "overlay", "csv")
    #: Whether the exports may be finished on several threads, which takes more memory.
    exports_concurrently: ClassVar[bool] = True
    result: Result

    def __init__(self, spec: InputSpec, config: JobConfig, image_info: ImageInfo) -> None:
        self.spec = spec
        self.config = config
        self.image_info = image_info
        self.export_names = config.exports.select_names(self.default_exports)
        self.export_metadata = _make_export_metadata(spec, image_info)
        self.metadata_warnings: list[str] = []
        self.start_time = time.perf_counter()

    @abstractmethod
    def segment(self) -> Iterator[ObjectBatch]:
        """Yields the objects in order of id, in at least one batch, and sets `result`."""

    @abstractmethod
    def write_labels(self, file: IO[bytes], cells: bool) -> None: ...

    @abstractmethod
    def render_overlay(self) -> NDArray[np.uint8]: ...

    def compute_density_grid(self) -> "DensityGrid | None":
        return None

    def make_report_images(self) -> "ReportImages | None":
        return None

    def make_record(self) -> InputRecord:
        """Returns the record of `result`. A subclass adds the keys that only its inputs have."""
        seconds = time.perf_counter() - self.start_time
        return make_record(
            self.config, self.image_info, self.result, seconds, self.metadata_warnings
        )


def run_job(job: Job, files: Mapping[str, IO[bytes]]) -> InputRecord:
    """Segments the job's input, and writes each export to its entry of `files`."""
    with ExitStack() as context:
        exporters = []
        for name, file in files.items():
            exporters.append(EXPORTERS[name](file, job.export_metadata))
            context.callback(exporters[-1].close)
        # Each batch is written when the next one arrives. The last batch, which for an image is the
        # only one, is left for the concurrent stage.
        batches = job.segment()
        last_batch = next(batches)
        for batch in batches:
            for exporter in exporters:
                exporter.add_objects(last_batch)
            last_batch = batch
        record = job.make_record()

        def finish_export(exporter: Exporter) -> None:
            exporter.add_objects(last_batch)
            exporter.finish(job, record)

        thread_count = 1
        if job.exports_concurrently:
            thread_count = min(job.config.options.threads or count_usable_cores(), len(exporters))
        list(map_ordered(finish_export, exporters, thread_count))
    return record


def make_record(
    config: JobConfig,
    image_info: ImageInfo,
    result: Result,
    seconds: float,
    metadata_warnings: list[str],
) -> InputRecord:
    """Builds the record of an image, a slide, a stack or a live frame."""
    header, position = image_info
    channel_names = dict(enumerate(result.schema.channel_names or header.channel_names))
    return InputRecord().replace(
        **result.summary,
        model=config.model_name,
        pixel_size_um=result.pixel_size_um,
        pixel_size_source=_get_pixel_size_source(config, result),
        seconds=seconds,
        assumed_pixel_size_um=result.assumed_pixel_size_um,
        assumed_diameter_px=result.assumed_diameter_px,
        channel=result.channel,
        channels=header.channel_count,
        channel_name=None if result.channel is None else channel_names.get(result.channel) or None,
        **{axis: position.get(axis) for axis in ("scene", "t", "z")},
        warnings=metadata_warnings + result.warnings,
        cost=result.cost,
    )


def add_output_paths(
    record: InputRecord, directory: OutputDirectory, committed: PendingExports
) -> InputRecord:
    paths = directory.get_output_paths(committed)
    outputs = {name: str(path) for name, path in paths.items()}
    return record.replace(results=committed.stem, outputs=outputs)


def _get_pixel_size_source(config: JobConfig, result: Result) -> str:
    if config.options.pixel_size_um:
        return "flag"
    if result.pixel_size_um:
        return "metadata"
    if config.options.diameter_px:
        return "diameter"
    return "estimate" if config.model.core.has_scale_estimator else "none"


def _make_export_metadata(spec: InputSpec, image_info: ImageInfo) -> ExportMetadata:
    header, position = image_info
    return ExportMetadata(
        tuple((axis, index) for axis, index in position.items() if axis != "scene"),
        1 if header.is_color else header.channel_count,
        header.orientation,
        spec.plate_position,
        (("input", spec.original_path), ("plane", "" if spec.plane is None else spec.plane)),
        spec.title,
    )
