"""Detection of the images in a directory that have stopped changing."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from greenseg.pipeline.discovery import list_images

#: A file's size in bytes and its modification time in nanoseconds.
FileState = tuple[int, int]
_WARNING_DELAY_FACTOR = 5  # a file that changes for this many debounce periods gets a warning
_logger = logging.getLogger("greenseg")


def poll_stable_files(
    directory: Path, debounce_s: float, stop_event: threading.Event
) -> Iterator[dict[Path, FileState]]:
    """Yields all files that have been unchanged for `debounce_s`, once for each poll.

    It polls because network shares send no change notifications.
    """
    observations: dict[Path, tuple[FileState, float]] = {}  # each state and its first time
    last_stable_times: dict[Path, float] = {}
    while True:
        now = time.monotonic()
        previous = observations
        observations = {}
        with suppress(OSError):  # a network share may be temporarily unavailable
            for path in list_images(directory)[0]:
                if state := read_file_state(path):
                    is_unchanged = path in previous and previous[path][0] == state
                    observations[path] = previous[path] if is_unchanged else (state, now)
        last_stable_times = {path: last_stable_times.get(path, now) for path in observations}
        stable_files = {}
        for path, (state, change_time) in observations.items():
            if now - change_time >= debounce_s:
                last_stable_times[path] = now
                stable_files[path] = state
            elif change_time - last_stable_times[path] > _WARNING_DELAY_FACTOR * debounce_s:
                last_stable_times[path] = math.inf
                _logger.warning(
                    f"{path}: waiting, since it keeps changing; if it is rewritten continually, "
                    f"give a shorter `debounce_s` than {debounce_s:g}"
                )
        yield stable_files
        if stop_event.wait(min(debounce_s / 4, 0.5)):
            return


def read_file_state(path: Path) -> FileState | None:
    """Returns None for a missing file, and for a Zarr directory, whose state omits its chunks."""
    try:
        status = path.stat()
    except OSError:
        return None
    return None if path.is_dir() else (status.st_size, status.st_mtime_ns)
