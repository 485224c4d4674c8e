"""Serve a page with the live image of a camera, a video or a directory, and its results."""

import argparse
import logging
import re
import threading
from contextlib import closing
from pathlib import Path

from greenseg.cli import options
from greenseg.cli.messages import UsageError, log_message, print_library_log, substitute_flags
from greenseg.cli.signals import install_stop_handler
from greenseg.errors import INPUT_ERRORS, format_error
from greenseg.live.sources import FrameSize, open_camera, watch_directory
from greenseg.live.state import LiveState
from greenseg.pipeline.jobs.job_config import JobConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="picamera, a USB camera's number or device, a video file, or a directory to watch",
    )
    parser.add_argument(
        "--port",
        type=_parse_port,
        default=8000,
        metavar="N",
        help="default: 8000; 0 for any free port",
    )
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        metavar="ADDRESS",
        help="the address to listen on (default: loopback); any other needs the printed token",
    )
    parser.add_argument("--size", type=_parse_size, metavar="WxH", help="a camera's frame size")
    options.add_debounce_argument(parser, 0.2)
    options.add_output_arguments(parser)
    options.add_segment_arguments(parser, "he-fast")


def run_command(args: argparse.Namespace) -> int:
    config = options.make_job_config(args)
    stop_event = install_stop_handler()
    if config.exports.writes_table:
        raise UsageError("--export includes table, which live does not write; use csv")
    serve_source = _serve_directory if Path(args.source).is_dir() else _serve_camera
    with print_library_log(logging.WARNING):
        serve_source(args, config, stop_event)
    return 0


def _serve_directory(
    args: argparse.Namespace, config: JobConfig, stop_event: threading.Event
) -> None:
    from greenseg.live.server import run_server

    # Saved images may differ in field and objective, so each is calibrated separately.
    state = LiveState(config, reuse_calibration=False, rewrite_error=substitute_flags)
    reader_options = config.make_reader_options()
    readers = watch_directory(Path(args.source), reader_options, args.debounce_s, stop_event)
    with state.stream, run_server(state, args.host, args.port) as address:
        log_message(f"serving {address}")
        for read_frame in readers:
            try:
                state.submit_frame(read_frame())
            except INPUT_ERRORS as error:
                state.report_error(format_error(error))


def _serve_camera(args: argparse.Namespace, config: JobConfig, stop_event: threading.Event) -> None:
    from greenseg.live.server import run_server

    state = LiveState(config, reuse_calibration=True, rewrite_error=substitute_flags)
    with closing(open_camera(args.source, args.size, stop_event)) as frames, state.stream:
        state.submit_frame(next(frames))  # the server starts only if the camera opens
        with run_server(state, args.host, args.port) as address:
            log_message(f"serving {address}")
            while not stop_event.is_set():
                state.submit_frame(next(frames))


def _parse_port(text: str) -> int:
    if options.parse_non_negative_int(text) >= 2**16:
        raise argparse.ArgumentTypeError(f"expected a port from 0 to 65535, got {text!r}")
    return int(text)


def _parse_size(text: str) -> FrameSize:
    if not (match := re.fullmatch(r"([1-9]\d{0,4})[xX]([1-9]\d{0,4})", text)):
        raise argparse.ArgumentTypeError(f"expected a size such as 1920x1080, got {text!r}")
    return int(match[1]), int(match[2])
