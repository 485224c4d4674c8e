"""The state that the live page displays: the newest frame's result, and the running totals."""

import io
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from PIL import Image

from greenseg.atomic import open_temp_files, prepare_directory
from greenseg.drawing import overlay
from greenseg.export.output_directory import OutputDirectory
from greenseg.export.record import InputRecord
from greenseg.io.input_spec import InputSpec
from greenseg.live.frame import Frame
from greenseg.pipeline.jobs.fingerprint import compute_fingerprint
from greenseg.pipeline.jobs.image_job import InMemoryJob
from greenseg.pipeline.jobs.job import ImageInfo, make_record
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.pipeline.single_input import commit_exports, export_to_memory
from greenseg.results import ObjectBatch
from greenseg.segmentation import Segmentation
from greenseg.stream import Stream

_RATE_WINDOW_S = 3


@dataclass
class FrameResult:
    """A frame with its segmentation, or with the error that prevented one."""

    config: JobConfig
    frame: Frame | None
    metadata_warnings: list[str] = field(default_factory=list)
    segmentation: Segmentation | None = None
    seconds: float = 0
    error: str | None = None
    sequence_number: int = 0

    @cached_property
    def record(self) -> InputRecord:
        name = self.frame.name if self.frame else None
        if self.frame is None or self.segmentation is None:
            return InputRecord().replace(
                input=name, plane=None, model=self.config.model_name, error=self.error
            )
        image_info = ImageInfo.from_image(self.frame)
        record = make_record(
            self.config, image_info, self.segmentation, self.seconds, self.metadata_warnings
        )
        focus = self.segmentation.focus
        return record.replace(input=name, plane=None, focus=focus, results=None, outputs={})

    @cached_property
    def jpeg(self) -> bytes | None:
        """The overlay, encoded on the first request. A rejected frame has no outlines."""
        if self.frame is None:
            return None
        pixels = self.frame.pixels
        modality = self.config.model.modality
        if self.segmentation:
            rgb = overlay(pixels, self.segmentation, self.frame.axes)
        else:
            rgb = modality.to_display_rgb(modality.convert_pixels(pixels, self.frame.axes), None)
        Image.fromarray(rgb).save(file := io.BytesIO(), "JPEG", quality=85)
        return file.getvalue()


class _SavedFrameJob(InMemoryJob):
    """Exports a frame that the stream has already segmented."""

    def __init__(self, spec: InputSpec, frame_result: FrameResult) -> None:
        assert frame_result.frame and frame_result.segmentation
        super().__init__(spec, frame_result.config, frame_result.frame)
        self.result = frame_result.segmentation
        self._record = frame_result.record

    def segment(self) -> Iterator[ObjectBatch]:
        yield self.result

    def make_record(self) -> InputRecord:
        return self._record.replace(input=self.spec.original_path)


class LiveState:
    """Segments frames for the page. A new frame replaces any that is still queued.

    `rewrite_error` is applied to each error message before it is displayed.
    """

    def __init__(
        self, config: JobConfig, reuse_calibration: bool, rewrite_error: Callable[[str], str] = str
    ) -> None:
        self._config = config
        self._rewrite_error = rewrite_error
        self.stream = Stream(
            config.model,
            self._handle_result,
            on_error=self._handle_error,
            hold=reuse_calibration,
            capacity=1,
        )
        self.latest = FrameResult(config, None, error="waiting for the first frame")
        self._state_lock = threading.Lock()
        self._render_lock = threading.Lock()
        self._save_lock = threading.Lock()
        self._result_times: deque[float] = deque(maxlen=1000)
        self._energy_j = 0.0
        self._carbon_g = 0.0
        self._energy_method: str | None = None

    def submit_frame(self, frame: Frame) -> None:
        options, warnings = self._config.resolve_options(frame)
        self.stream.submit(
            frame.pixels, FrameResult(self._config, frame, warnings), options=options
        )

    def report_error(self, message: str) -> None:
        self._publish_result(FrameResult(self._config, None, error=self._rewrite_error(message)))

    def get_status(self) -> dict[str, Any]:
        """Returns the newest frame's record, with the stream's rate and totals."""
        with self._state_lock:
            latest = self.latest
            totals = {
                "frame": latest.sequence_number,
                "frames_per_second": self._compute_frame_rate(),
                "frames_done": self.stream.done,
                "frames_dropped": self.stream.dropped,
                "total_energy_j": self._energy_j,
                "total_carbon_g": self._carbon_g,
                "energy_method": self._energy_method,
            }
        return latest.record.to_dict() | totals

    def get_jpeg(self) -> bytes | None:
        with self._render_lock:  # concurrent viewers share one rendering
            return self.latest.jpeg

    def save_frame(self) -> InputRecord:
        """Writes the newest frame, and the exports that `run` would write for it."""
        latest = self.latest
        if latest.frame is None:
            raise ValueError(f"there is no frame to save: {latest.error}")
        output_directory = self._config.exports.output_directory
        with self._save_lock:
            prepare_directory(output_directory)
            path = output_directory / f"frame-{datetime.now():%Y%m%d-%H%M%S-%f}.tif"
            with open_temp_files([path]) as temp_files:
                latest.frame.write_tiff(temp_files[path], latest.record.pixel_size_um)
            if latest.segmentation is None:
                return latest.record.replace(input=str(path))
            spec = InputSpec(path).make_absolute()
            directory = OutputDirectory(output_directory, [spec])
            buffered = export_to_memory(_SavedFrameJob(spec, latest))
            fingerprint = compute_fingerprint(spec, self._config)
            return commit_exports(
                spec, buffered, directory, directory.reserve_stem(spec), fingerprint
            )

    def _compute_frame_rate(self) -> float:
        times = self._result_times
        window_start = time.monotonic() - _RATE_WINDOW_S
        # The span starts at the last result before the window, so a slow stream has a rate too.
        interval_count = min(sum(timestamp > window_start for timestamp in times), len(times) - 1)
        span_s = times[-1] - times[-1 - interval_count] if interval_count > 0 else 0
        return interval_count / span_s if span_s else 0.0

    def _handle_result(self, segmentation: Segmentation, frame_result: FrameResult) -> None:
        frame_result.segmentation = segmentation
        frame_result.seconds = self.stream.seconds
        with self._state_lock:
            self._result_times.append(time.monotonic())
            self._energy_j += segmentation.cost["energy_j"]
            self._carbon_g += segmentation.cost["carbon_g"]
            self._energy_method = segmentation.cost["energy_method"]
        self._publish_result(frame_result)

    def _handle_error(self, error: Exception, frame_result: FrameResult) -> None:
        frame_result.error = self._rewrite_error(str(error) or type(error).__name__)
        self._publish_result(frame_result)

    def _publish_result(self, frame_result: FrameResult) -> None:
        with self._state_lock:
            frame_result.sequence_number = self.latest.sequence_number + 1
            self.latest = frame_result
