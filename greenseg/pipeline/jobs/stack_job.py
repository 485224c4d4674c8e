"""The job of a z-stack. Its planes are read, rasterized and encoded one at a time."""

import io
from collections import deque
from collections.abc import Iterator
from typing import IO

import numpy as np
from numpy.typing import NDArray

from greenseg.drawing import draw_outlines
from greenseg.export.image_writers import write_label_stack
from greenseg.export.record import InputRecord
from greenseg.io.image_file import ImagePlane, ZStack
from greenseg.io.input_spec import InputSpec
from greenseg.options import SegmentOptions
from greenseg.pipeline.jobs.job import ImageInfo, Job
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.results import ObjectBatch
from greenseg.segmentation3d import Solids


def resolve_stack_options(image: ImagePlane, config: JobConfig) -> tuple[SegmentOptions, list[str]]:
    """Returns the options for `Model.segment_stack`, and any warnings about the metadata."""
    if image.plane_count < 2:
        raise ValueError("`plane='3d'` needs a z-stack, but this image has one plane")
    options, warnings = config.resolve_options(image, lambda: ZStack(image)[image.plane_count // 2])
    # A file whose pixel size is not accepted has no reliable z step either.
    metadata_z_step_um = image.header.z_step_um if options.pixel_size_um else None
    return options.replace(axes="ZYXC", z_step_um=options.z_step_um or metadata_z_step_um), warnings


class StackJob(Job):
    """Segments a stack. The pass that measures its objects also prepares its raster exports."""

    exports_concurrently = False  # the open file belongs to one thread
    result: Solids

    def __init__(self, spec: InputSpec, config: JobConfig, image: ImagePlane) -> None:
        super().__init__(spec, config, ImageInfo.from_image(image))
        self.image = image
        self._encoded_labels: io.BytesIO | None = None
        self._projection: tuple[NDArray, NDArray[np.uint32]] | None = None

    def segment(self) -> Iterator[ObjectBatch]:
        options, self.metadata_warnings = resolve_stack_options(self.image, self.config)
        self.result = self.config.model.segment_stack(ZStack(self.image), options=options)
        label_planes = self._iter_label_planes(bool({"overlay", "report"} & {*self.export_names}))
        if "labels" in self.export_names:
            self._encoded_labels = io.BytesIO()
            self._encode_labels(self._encoded_labels, label_planes)
        deque(label_planes, maxlen=0)
        yield self.result

    def make_record(self) -> InputRecord:
        return super().make_record().replace(z_step_um=self.result.z_step_um)

    def write_labels(self, file: IO[bytes], cells: bool) -> None:
        if self._encoded_labels:
            file.write(self._encoded_labels.getbuffer())
        else:
            self._encode_labels(file, self._iter_label_planes(project=False))

    def render_overlay(self) -> NDArray[np.uint8]:
        """Renders the maximum projection, with the outline of the topmost object at each pixel."""
        if self._projection is None:
            deque(self._iter_label_planes(project=True), maxlen=0)
        assert self._projection is not None
        pixels, labels = self._projection
        rgb = self.config.model.modality.to_display_rgb(pixels, self.result.channel)
        draw_outlines(rgb, labels, self.result)
        return rgb

    def _iter_label_planes(self, project: bool) -> Iterator[NDArray[np.uint32]]:
        for pixels, labels in self.result.planes():
            if project:
                max_pixels, top_labels = self._projection or (pixels, np.zeros_like(labels))
                np.copyto(top_labels, labels, where=labels > 0)
                self._projection = np.maximum(max_pixels, pixels), top_labels
            yield labels

    def _encode_labels(self, file: IO[bytes], planes: Iterator[NDArray[np.uint32]]) -> None:
        result = self.result
        write_label_stack(
            file, planes, result.shape, result.pixel_size_um, result.z_step_um, self.export_metadata
        )
