"""The configuration that applies to every input of a run, and its resolution for one image."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Protocol

from numpy.typing import NDArray

from greenseg.calibration import Calibration
from greenseg.channels import find_channel_index
from greenseg.export.registry import EXPORTERS, ExportOptions
from greenseg.io.image_file import ImagePlane, open_cached_file
from greenseg.io.input_spec import InputSpec
from greenseg.io.scene import Header, PlaneCoordinates, ReaderOptions
from greenseg.model import Model
from greenseg.options import DEFAULT_OPTIONS, SegmentOptions
from greenseg.pipeline.jobs.pixel_size import validate_pixel_size
from greenseg.segmentation import Segmentation


class ImageLike(Protocol):
    """An image from a file, or a frame from a camera."""

    @property
    def header(self) -> Header: ...
    @property
    def axes(self) -> str: ...
    @property
    def pixels(self) -> NDArray: ...
    @property
    def position(self) -> PlaneCoordinates: ...


class PlateCalibration(NamedTuple):
    """The calibration of a plate. It applies to the images that have the same layout key."""

    calibration: Calibration
    layout_key: tuple[object, ...]


def get_layout_key(header: Header) -> tuple[object, ...]:
    return header.levels[1], header.channel_count, header.pixel_size_um


def parse_plane(text: str) -> int | str:
    if text.lower() in ("all", "max", "3d"):
        return text.lower()
    if not text.isdecimal():
        raise ValueError(f"`plane` is {text!r}, expected an index from 0, all, max or 3d")
    return int(text)


def get_default_model_name(plane: int | str | None) -> str:
    return "fluo" if plane == "3d" else "he"


@dataclass(frozen=True, eq=False, repr=False)
class JobConfig:
    model: Model
    options: SegmentOptions = DEFAULT_OPTIONS  # without the values that each file supplies
    exports: ExportOptions = field(default_factory=ExportOptions)
    model_name: str = ""  # as the user gave it
    plane: int | str | None = None  # an index, "all", "max" or "3d"
    region_path: Path | None = None  # an annotation file, or a directory of them
    plate_calibration: PlateCalibration | None = None

    @property
    def stack_mode(self) -> str | None:
        """The value "max" or "3d" if the z planes of a file form one input, and otherwise None."""
        return str(self.plane) if self.plane in ("max", "3d") else None

    def validate_options(self) -> None:
        """Raises ValueError for a configuration that would fail for every input."""
        self.model.check_options(self.options)
        exporters = [EXPORTERS[name] for name in self.exports.names or ()]
        for exporter in exporters:
            if exporter.needs_ring and not self.options.ring:
                raise ValueError(f"the export {exporter.name} needs `ring`")
        if self.stack_mode == "3d":
            self.model.check_stack_support()
            options_2d = {
                "classes": self.options.classes,
                "ring": self.options.ring,
                "region": self.region_path,
            }
            for name, value in options_2d.items():
                if value:
                    raise ValueError(f"`{name}` is {value}, but `plane='3d'` does not support it")
            if names := sorted(exporter.name for exporter in exporters if not exporter.supports_3d):
                raise ValueError(
                    f"`export` includes {', '.join(names)}, but with `plane='3d'` "
                    "each export must support 3D objects"
                )
        if self.region_path and self.options.regions:
            raise ValueError("both `region` and `regions` are given, expected one of them")
        if self.region_path and not self.region_path.exists():
            raise ValueError(
                f"{self.region_path}: there is no such file or directory of annotations"
            )

    def make_reader_options(self, plane: int | None = None) -> ReaderOptions:
        """Returns the reader's options. A channel without a plane makes TIFF pages channels."""
        pages_are_channels = (
            self.options.channel is not None and plane is None and not self.stack_mode
        )
        is_brightfield = self.model.modality.is_brightfield
        return ReaderOptions(is_brightfield, False, pages_are_channels, self.stack_mode)

    def open_image(self, spec: InputSpec) -> ImagePlane:
        return open_cached_file(spec, self.make_reader_options(spec.plane)).get_plane(spec.plane)

    def find_annotation_file(self, spec: InputSpec) -> Path | None:
        if self.region_path is None:
            return None
        from greenseg.io.regions import find_annotation_file

        return find_annotation_file(self.region_path, spec.path)

    def add_regions(
        self, options: SegmentOptions, spec: InputSpec, image: ImagePlane
    ) -> SegmentOptions:
        """Returns `options` with the regions from the input's annotation file, if it has one."""
        if not (path := self.find_annotation_file(spec)):
            return options
        from greenseg.io.regions import read_plane_regions

        return options.replace(regions=read_plane_regions(image, spec.plane or 0, path))

    def resolve_options(
        self, image: ImageLike, read_sample: Callable[[], NDArray] | None = None
    ) -> tuple[SegmentOptions, list[str]]:
        """Returns the options completed from the image's metadata, and any warnings about that.

        Args:
            image: The image to be segmented.
            read_sample: Returns height x width x channels that represent a slide or a stack,
                whose pixels are not read at once.
        """
        header = image.header
        options = self.options
        channel_names = options.channel_names or header.channel_names
        channel = None
        calibration = options.calibration
        if self.plate_calibration and self.plate_calibration.layout_key == get_layout_key(header):
            calibration = self.plate_calibration.calibration
        if self.model.modality.reads_one_channel:
            channel = find_channel_index(options.channel, channel_names)
            if calibration and options.channel is None and calibration.channel is not None:
                channel = calibration.channel
        options = options.replace(
            calibration=calibration,
            channel=channel,
            channel_names=channel_names,
            axes="YXC" if read_sample else image.axes,
            magnification=options.magnification or header.magnification,
        )
        if options.pixel_size_um:
            return options, []

        def segment_without_pixel_size() -> Segmentation:
            pixels = read_sample() if read_sample else image.pixels
            return self.model.segment(pixels, options=options.drop_measurements())

        pixel_size_um, warnings = validate_pixel_size(
            self.model, header.pixel_size_um, segment_without_pixel_size
        )
        return options.replace(pixel_size_um=pixel_size_um), warnings

    def adapt_to_cluster(self) -> "JobConfig":
        """Defaults to one thread, because a cluster's worker runs one task on each of its own."""
        return replace(self, options=self.options.replace(threads=self.options.threads or 1))
