"""Compares the live page's 1080p frame rate with a Stream's, and measures client stalls."""

import json
import re
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import av
import common
import numpy as np
from numpy.typing import NDArray

import greenseg

DURATION_S = 8
POLL_INTERVAL_S = 0.1
STALLED_CLIENT_COUNT = 20


def write_video(path: Path, frames: list[NDArray], rate: int) -> None:
    with av.open(path, "w") as file:
        stream = file.add_stream("mpeg4", rate, width=1920, height=1080, bit_rate=40_000_000)
        for frame in [*(av.VideoFrame.from_ndarray(rgb, format="rgb24") for rgb in frames), None]:
            file.mux(stream.encode(frame))


def measure_stream_fps(path: Path, size_um: float, threads: int) -> float:
    with av.open(path) as file:
        frames = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    stream = greenseg.Stream(greenseg.load("he-fast"), pixel_size_um=size_um, threads=threads)
    return len(frames) / common.measure_min_time_s(
        lambda: [stream.segment(f).count for f in frames], 2
    )


def benchmark_live_page(path: Path, size_um: float, threads: int) -> tuple[float, float]:
    """Returns the frames per second with one client, and the MB gained while others stall."""
    arguments = ["live", path, "--port", 0, "--pixel-size", size_um, "--threads", threads]
    command = [common.BIN_DIRECTORY / "greenseg-edge", *map(str, arguments)]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server,
        ExitStack() as cleanup,
    ):
        cleanup.callback(server.terminate)
        url = server.stderr.readline().split()[1]
        opener = build_opener(ProxyHandler({}))

        def poll_page(seconds: float) -> int:
            """Polls the server as the page does, and returns the number of frames processed."""
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                opener.open(url + "latest.jpg").read()
                time.sleep(POLL_INTERVAL_S)
            return json.load(opener.open(url + "latest.json"))["frames_done"]

        def read_resident_mb() -> float:
            status = Path(f"/proc/{server.pid}/status").read_text()
            return int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) * 1024 / 1e6

        initial_frame_count = poll_page(2)
        start_s = time.monotonic()
        rate = (poll_page(DURATION_S) - initial_frame_count) / (time.monotonic() - start_s)
        used_mb = read_resident_mb()
        for _ in range(STALLED_CLIENT_COUNT):
            client = cleanup.enter_context(
                socket.create_connection(("127.0.0.1", urlsplit(url).port))
            )
            client.sendall(b"GET /latest.jpg HTTP/1.1\r\nHost: localhost\r\n\r\n")
        poll_page(DURATION_S)
        return rate, read_resident_mb() - used_mb


def main() -> None:
    args = common.make_h_and_e_parser(__doc__).parse_args()
    tissue = common.make_mosaic(
        [example.pixels for example in common.load_examples(args.data)], 2200
    )
    frames = [
        np.ascontiguousarray(tissue[offset:, offset:][:1080, :1920]) for offset in range(0, 240, 4)
    ]
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        write_video(path := Path(directory) / "pan.mp4", frames, 30)
        for threads in (1, 2):
            stream_fps = measure_stream_fps(path, args.pixel_size, threads)
            rate, memory_growth_mb = benchmark_live_page(path, args.pixel_size, threads)
            rows.append(
                [
                    threads,
                    f"{stream_fps:.1f}",
                    f"{rate:.1f}, {rate / stream_fps:.0%}",
                    f"{memory_growth_mb:+.0f}",
                ]
            )
    stalled_header = f"MB with {STALLED_CLIENT_COUNT} stalled viewers"
    common.print_table(["Threads", "Stream, frames a second", "The page", stalled_header], rows)


if __name__ == "__main__":
    main()
