"""Reads frames from a Pi camera, a USB camera, a video file or a watched directory."""

import re
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from greenseg.io.image_file import read_image
from greenseg.io.scene import MAX_IN_MEMORY_PIXELS, ReaderOptions
from greenseg.live.frame import Frame
from greenseg.pipeline.file_watcher import FileState, poll_stable_files
from greenseg.pixels import UnsupportedImageError

if TYPE_CHECKING:
    from av import VideoFrame

FrameSize = tuple[int, int]  # (width, height) in pixels.
Frames = Generator[Frame, None, None]
_DEFAULT_PI_FRAME_SIZE = (1920, 1080)
_DEFAULT_FRAME_RATE_HZ = 25  # This applies to a video without a frame rate.
_CAMERA_BACKENDS = {"linux": "video4linux2", "win32": "dshow", "darwin": "avfoundation"}


def open_camera(source: str, size: FrameSize | None, stop_event: threading.Event) -> Frames:
    """Returns an endless generator of frames.

    `source` is `picamera`, `picamera:N`, a USB camera's index, or a path.
    """
    if Path(source).is_file():
        return _play_video(Path(source), stop_event)
    if match := re.fullmatch(r"picamera2?(?::(\d+))?", source):
        return _capture_pi_frames(source, int(match[1] or 0), size or _DEFAULT_PI_FRAME_SIZE)
    if source.isdecimal() or Path(source).is_char_device():
        return _capture_usb_frames(source, size)
    raise ValueError(
        f"{source}: no such file or directory; "
        "for a camera, give 'picamera' or a USB camera's index, from 0"
    )


def watch_directory(
    directory: Path,
    reader_options: ReaderOptions,
    debounce_s: float,
    stop_event: threading.Event,
) -> Iterator[Callable[[], Frame]]:
    """Yields a function that reads the newest image, whenever images appear or change."""

    def read_frame(path: Path) -> Frame:
        try:
            image = read_image(path, None, reader_options)
            if image.header.is_slide and image.header.levels[1].area > MAX_IN_MEMORY_PIXELS:
                raise UnsupportedImageError(
                    f"the image is a slide of more than {MAX_IN_MEMORY_PIXELS} pixels; "
                    "segment it with run"
                )
            return Frame(str(path), image.pixels, image.axes, image.header)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error

    previous_states: dict[Path, FileState] = {}
    for states in poll_stable_files(directory, debounce_s, stop_event):
        changed_files = [
            (state[1], path) for path, state in states.items() if previous_states.get(path) != state
        ]
        previous_states = states or previous_states  # A network share can be temporarily offline.
        if changed_files:
            yield partial(read_frame, max(changed_files)[1])


def _capture_pi_frames(name: str, camera_index: int, size: FrameSize) -> Frames:
    from picamera2 import Picamera2

    try:
        with Picamera2(camera_index) as camera:
            # Picamera2's BGR888 format is R, G, B in memory.
            camera.configure(camera.create_video_configuration({"size": size, "format": "BGR888"}))
            camera.start()
            while True:
                yield Frame.from_pixels(name, camera.capture_array())
    except IndexError:
        raise ValueError(f"{name}: there is no such camera (index {camera_index})") from None
    except RuntimeError as error:
        raise ValueError(f"{name}: {error}") from error


def _capture_usb_frames(source: str, size: FrameSize | None) -> Frames:
    import av

    backend = _CAMERA_BACKENDS[sys.platform]
    device_name = source
    if source.isdecimal() and backend == "video4linux2":
        device_name = f"/dev/video{source}"
    elif source.isdecimal() and backend == "dshow":
        devices = av.enumerate_input_devices(backend)
        cameras = [device for device in devices if "video" in device.media_types]
        if int(source) >= len(cameras):
            raise ValueError(f"camera {source}: there are {len(cameras)} cameras, indexed from 0")
        device_name = f"video={cameras[int(source)].name}"
    options = {"video_size": "{}x{}".format(*size)} if size else {}
    with _open_video(f"camera {source}", device_name, options, backend) as camera:
        for video_frame in camera.decode(video=0):
            yield _convert_frame(source, video_frame)
    raise ValueError(
        f"camera {source}: the device has stopped sending frames; check its connection"
    )


def _play_video(path: Path, stop_event: threading.Event) -> Frames:
    """Yields the video's frames at its frame rate, in an endless loop."""
    while True:
        # Without the whitelist, a playlist could make FFmpeg fetch URLs.
        options = {"protocol_whitelist": "file"}
        frame_count = 0
        with _open_video(str(path), f"file:{path}", options) as video:
            frame_rate_hz = float(video.streams.video[0].guessed_rate or _DEFAULT_FRAME_RATE_HZ)
            next_frame_time = time.monotonic()
            for video_frame in video.decode(video=0):
                yield _convert_frame(str(path), video_frame)
                frame_count += 1
                next_frame_time = max(next_frame_time + 1 / frame_rate_hz, time.monotonic())
                stop_event.wait(next_frame_time - time.monotonic())
        if not frame_count:
            raise ValueError(f"{path}: the video has no frames, expected at least 1")


@contextmanager
def _open_video(
    display_name: str, url: str, options: dict[str, str], input_format: str | None = None
) -> Iterator[Any]:
    import av

    try:
        with av.open(url, format=input_format, options=options) as container:
            if not container.streams.video:
                raise ValueError(
                    f"{display_name}: the input has no video stream, expected at least one"
                )
            yield container
    except av.FFmpegError as error:
        raise ValueError(f"{display_name}: cannot be read as video: {error.strerror}") from error


def _convert_frame(name: str, video_frame: "VideoFrame") -> Frame:
    source_format = video_frame.format
    first_component, *other_components = source_format.components
    is_gray = not (other_components or source_format.has_palette or source_format.is_bayer)
    if first_component.bits > 8:
        pixel_format = "gray16le" if is_gray else "rgb48le"
    else:
        pixel_format = "gray" if is_gray else "rgb24"
    return Frame.from_pixels(name, video_frame.to_ndarray(format=pixel_format))
