"""Reads Nikon ND2 files with the nd2 library. Each stage position is a scene."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import nd2
import numpy as np
from numpy.typing import NDArray

from greenseg.box import Box
from greenseg.io.scene import (
    MAX_IN_MEMORY_PIXELS,
    RGB_CHANNEL_NAMES,
    Header,
    PlaneCoordinates,
    ReaderOptions,
    Scene,
    make_single_level,
    parse_magnification,
    parse_pixel_size_um,
)


def open_scenes(path: Path, options: ReaderOptions, resources: ExitStack) -> list[Scene]:
    file = resources.enter_context(nd2.ND2File(path))
    loop_sizes = {axis.lower(): size for axis, size in file.sizes.items() if axis not in "CYXS"}
    height, width = file.sizes["Y"], file.sizes["X"]
    samples_per_pixel = file.sizes.get("S", 1)

    def read_region(position: int, coordinates: PlaneCoordinates, _: int, box: Box) -> NDArray:
        indices = [(coordinates | {"p": position})[axis] for axis in loop_sizes]
        frame_index = np.ravel_multi_index(indices, tuple(loop_sizes.values())) if indices else 0
        frame = file.read_frame(int(frame_index))
        # The frame is memory-mapped, and its colors are in BGR order.
        rows, columns = box.get_slices(header.levels[1])
        cropped = frame.reshape(-1, height, width, samples_per_pixel)[:, rows, columns, ::-1]
        return np.concatenate(cropped, axis=2)

    channels = file.metadata.channels or []
    channel_count = file.sizes.get("C", 1) * samples_per_pixel
    is_color = channel_count == samples_per_pixel == 3
    voxel_um = file.voxel_size()
    is_calibrated = bool(channels) and all(channels[0].volume.axesCalibrated[:2])
    names = tuple(channel.channel.name for channel in channels)
    header = Header(
        make_single_level(width, height),
        channel_count,
        is_color,
        parse_pixel_size_um(voxel_um.x, voxel_um.y, "um") if is_calibrated else None,
        RGB_CHANNEL_NAMES if is_color else names if len(names) == channel_count else (),
        parse_magnification(channels and channels[0].microscope.objectiveMagnification),
        is_slide=width * height > MAX_IN_MEMORY_PIXELS and not file.attributes.compressionType,
        z_step_um=abs(voxel_um.z) if channels and channels[0].volume.axesCalibrated[2] else None,
    )
    axis_sizes = {axis: size for axis, size in loop_sizes.items() if axis != "p"}
    return [
        Scene(header, axis_sizes, partial(read_region, position))
        for position in range(loop_sizes.get("p", 1))
    ]
