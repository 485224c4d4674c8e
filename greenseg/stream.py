"""Segmentation of live frames, with one session, a stable calibration and a bounded queue."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from greenseg import _core
from greenseg.model import Model
from greenseg.options import DEFAULT_OPTIONS, SegmentOptions
from greenseg.segmentation import Segmentation

WhenFull = Literal["drop-oldest", "drop-newest", "block"]


class _QueuedFrame(NamedTuple):
    pixels: NDArray
    tag: Any
    options: SegmentOptions


class Stream:
    """Segments live frames. Call `segment` for an immediate result, or `submit` to queue a frame.

    Args:
        model: The model to run.
        on_result: Called with each submitted frame's result and tag, on the stream's thread.
        on_error: Called instead, with the exception and the tag, for a frame that fails.
        hold: Reuses an estimated scale between frames, and checks it on every third frame.
        capacity: The maximum number of queued frames.
        when_full: The behavior of `submit` when the queue is at capacity.
        options, **overrides: See `SegmentOptions`.

    Attributes:
        submitted, done, dropped, failed: Frame counts. Once the stream is closed, the first is the
            sum of the others.
        latest: The newest result of a submitted frame.
        error: The exception of the newest frame that failed.
        seconds: The time that the newest result took.
    """

    def __init__(
        self,
        model: Model,
        on_result: Callable[[Segmentation, Any], object] | None = None,
        *,
        on_error: Callable[[Exception, Any], object] | None = None,
        hold: bool = True,
        capacity: int = 2,
        when_full: WhenFull = "drop-oldest",
        options: SegmentOptions = DEFAULT_OPTIONS,
        **overrides: Any,
    ) -> None:
        if capacity < 1:
            raise ValueError(f"capacity is {capacity}, expected at least 1")
        if when_full not in get_args(WhenFull):
            raise ValueError(
                f"when_full is {when_full!r}, expected one of {', '.join(get_args(WhenFull))}"
            )
        self.model = model
        self.options = options.replace(**overrides)
        model.check_options(self.options)
        self._on_result = on_result
        self._on_error = on_error
        self._capacity = capacity
        self._when_full = when_full
        self._session = _core.Session(model.core)
        self._calibration = _core.StreamCalibration() if hold else None
        self._session_lock = threading.Lock()
        self._queue: deque[_QueuedFrame] = deque()
        self._queue_changed = threading.Condition()
        self._is_closed = False
        self._thread: threading.Thread | None = None
        self.submitted = self.done = self.dropped = self.failed = 0
        self.latest: Segmentation | None = None
        self.error: Exception | None = None
        self.seconds = 0.0

    def segment(
        self, frame: ArrayLike, *, options: SegmentOptions | None = None, **overrides: Any
    ) -> Segmentation:
        """Segments `frame` on the caller's thread. Any options apply to this frame only."""
        options = (options or self.options).replace(**overrides)
        with self._session_lock:
            return self.model.segment_in_session(self._session, frame, options, self._calibration)

    def recalibrate(self) -> None:
        """Discards the channel and the scale. The stream adapts by itself within three frames."""
        with self._session_lock:
            if self._calibration:
                self._calibration.reset()

    def submit(
        self,
        frame: ArrayLike,
        tag: Any = None,
        *,
        options: SegmentOptions | None = None,
        **overrides: Any,
    ) -> None:
        """Queues a copy of `frame`, so that the camera may reuse its buffer.

        `tag` is passed to `on_result`. Any options apply to this frame only.
        """
        queued = _QueuedFrame(np.array(frame), tag, (options or self.options).replace(**overrides))
        with self._queue_changed:
            if self._when_full == "block":
                self._queue_changed.wait_for(
                    lambda: len(self._queue) < self._capacity or self._is_closed
                )
            if self._is_closed:
                raise ValueError("the stream is closed, expected submit() before close()")
            if self._thread is None:
                self._thread = threading.Thread(
                    target=self._process_queue, name="greenseg", daemon=True
                )
                self._thread.start()
            self.submitted += 1
            self._queue.append(queued)
            if len(self._queue) > self._capacity:
                self.dropped += 1
                del self._queue[0 if self._when_full == "drop-oldest" else -1]
            self._queue_changed.notify_all()

    def flush(self) -> None:
        """Waits until every queued frame is finished. It must not be called from `on_result`."""
        with self._queue_changed:
            self._queue_changed.wait_for(
                lambda: self.submitted == self.done + self.dropped + self.failed
            )

    def close(self) -> None:
        """Finishes the queued frames, and ends the stream's thread."""
        with self._queue_changed:
            self._is_closed = True
            self._queue_changed.notify_all()
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _process_queue(self) -> None:
        while True:
            with self._queue_changed:
                self._queue_changed.wait_for(lambda: self._queue or self._is_closed)
                if not self._queue:
                    return
                frame = self._queue.popleft()
                self._queue_changed.notify_all()
            has_succeeded = self._process_frame(frame)
            with self._queue_changed:
                if has_succeeded:
                    self.done += 1
                else:
                    self.failed += 1
                self._queue_changed.notify_all()

    def _process_frame(self, frame: _QueuedFrame) -> bool:
        try:
            start_time = time.perf_counter()
            self.latest = result = self.segment(frame.pixels, options=frame.options)
            self.seconds = time.perf_counter() - start_time
            if self._on_result:
                self._on_result(result, frame.tag)
        except Exception as error:  # one invalid frame must not end an acquisition
            if repr(error) != repr(self.error):
                import logging

                logging.getLogger("greenseg").warning("a frame failed: %s", error)
            self.error = error
            if self._on_error:
                with suppress(Exception):  # the frame already counts as failed
                    self._on_error(error, frame.tag)
            return False
        return True
