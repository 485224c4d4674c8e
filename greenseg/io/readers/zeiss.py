"""Reads Zeiss CZI files with pylibCZIrw, which stitches the tiles of a mosaic."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from pylibCZIrw import czi

from greenseg.box import Box
from greenseg.io.scene import (
    MAX_IN_MEMORY_PIXELS,
    RGB_CHANNEL_NAMES,
    Header,
    PlaneCoordinates,
    ReaderOptions,
    Scene,
    make_single_level,
    parse_length_um,
    parse_magnification,
    parse_pixel_size_um,
)


def open_scenes(path: Path, options: ReaderOptions, resources: ExitStack) -> list[Scene]:
    file = resources.enter_context(czi.open_czi(str(path)))
    ranges = {axis: range(*limits) for axis, limits in file.total_bounding_box.items()}
    channel_indices = ranges.pop("C")
    axis_sizes = {
        axis.lower(): len(indices)
        for axis, indices in ranges.items()
        if axis not in "XY" and len(indices) > 1
    }
    sample_counts = [
        3 if file.get_channel_pixel_type(channel).startswith("Bgr") else 1
        for channel in channel_indices
    ]
    channel_count = sum(sample_counts)
    is_color = sample_counts == [3]

    def read_region(
        scene_index: int | None, bounds: Box, coordinates: PlaneCoordinates, _: int, box: Box
    ) -> NDArray:
        plane = {axis.upper(): ranges[axis.upper()][index] for axis, index in coordinates.items()}
        roi = tuple(box._replace(x=bounds.x + box.x, y=bounds.y + box.y))
        background = (float(options.is_brightfield),) * 3
        images = [
            file.read(roi, plane | {"C": channel}, scene_index, background_pixel=background)
            for channel in channel_indices
        ]
        return np.concatenate([image[..., ::-1] for image in images], axis=2)

    metadata = ElementTree.fromstring(file.raw_metadata).findall("Metadata")[0]
    step_x_m, step_y_m, step_z_m = (
        metadata.findtext(f"Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "XYZ"
    )
    channels = metadata.findall("Information/Image/Dimensions/Channels/Channel")
    names = tuple(channel.get("Name") or channel.findtext("Fluor", "") for channel in channels)
    magnification = metadata.findtext(
        "Information/Instrument/Objectives/Objective/NominalMagnification"
    )
    rectangles = file.scenes_bounding_rectangle_no_pyramid
    rectangles = rectangles or {None: file.total_bounding_rectangle_no_pyramid}
    scenes = []
    for scene_index, rectangle in rectangles.items():
        bounds = Box(*rectangle)
        header = Header(
            make_single_level(bounds.width, bounds.height),
            channel_count,
            is_color,
            parse_pixel_size_um(step_x_m, step_y_m, "m"),
            RGB_CHANNEL_NAMES if is_color else names if len(names) == channel_count else (),
            parse_magnification(magnification),
            is_slide=bounds.area > MAX_IN_MEMORY_PIXELS,
            z_step_um=parse_length_um(step_z_m, "m"),
        )
        scenes.append(Scene(header, axis_sizes, partial(read_region, scene_index, bounds)))
    return scenes
