"""Counts the nuclei under a Raspberry Pi microscope, live, until Ctrl-C.

python picamera_live.py [UM_PER_PIXEL]
"""

import sys
from contextlib import suppress

from picamera2 import Picamera2

import greenseg


def print_count(result: greenseg.Segmentation, frame_index: int) -> None:
    print(f"frame {frame_index}: {result.count} nuclei")


def main(pixel_size_um: float | None = None) -> None:
    stream = greenseg.Stream(
        greenseg.load("he-fast"), print_count, capacity=1, pixel_size_um=pixel_size_um
    )
    with Picamera2() as camera, stream, suppress(KeyboardInterrupt):
        # picamera2's BGR888 is R, G, B in memory.
        camera.configure(
            camera.create_video_configuration({"size": (1024, 768), "format": "BGR888"})
        )
        camera.start()
        while True:
            stream.submit(camera.capture_array(), stream.submitted)
    print(f"{stream.done} frames segmented, {stream.dropped} dropped, {stream.failed} failed")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:2]))
