"""Reads OME-Zarr 0.1 to 0.5 with zarr. Each image of a plate or a collection is a scene."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from greenseg.box import Box
from greenseg.io.scene import (
    MAX_IN_MEMORY_PIXELS,
    Header,
    PlaneCoordinates,
    ReaderOptions,
    Scene,
    find_integer_levels,
    parse_length_um,
    parse_pixel_size_um,
)

_AXIS_BY_TYPE = {"channel": "c", "time": "t"}


def open_scenes(path: Path, options: ReaderOptions, resources: ExitStack) -> list[Scene]:
    root = zarr.open_group(path, mode="r")
    return [_make_scene(group, metadata, options) for group, metadata in _find_images(root)]


def _find_images(group: Any) -> Iterator[tuple[Any, Any]]:
    metadata = group.attrs.get("ome", group.attrs)
    if "multiscales" in metadata:
        yield group, metadata
        return
    for _, member in sorted(group.groups(), key=lambda entry: (len(entry[0]), entry[0])):
        yield from _find_images(member)


def _make_scene(group: Any, metadata: Any, options: ReaderOptions) -> Scene:
    pyramid = metadata["multiscales"][0]
    axis_specs = [
        axis if isinstance(axis, dict) else {"name": axis} for axis in pyramid.get("axes", "tczyx")
    ]
    *axes, _, _ = (
        _AXIS_BY_TYPE.get(spec.get("type", ""), spec["name"].lower()) for spec in axis_specs
    )
    arrays = [group[level["path"]] for level in pyramid["datasets"]]
    # A level with fewer planes cannot substitute for the full-resolution level.
    arrays = [array for array in arrays if array.shape[:-2] == arrays[0].shape[:-2]]
    level_sizes = [array.shape[:-3:-1] for array in arrays]
    level_indices = find_integer_levels(level_sizes)
    axis_sizes = dict(zip(axes, arrays[0].shape, strict=False))
    channel_count = axis_sizes.pop("c", 1)

    def read_region(coordinates: PlaneCoordinates, downsample: int, box: Box) -> NDArray:
        array = arrays[level_indices[downsample]]
        indices = [coordinates.get(axis, slice(None)) for axis in axes]
        cropped = array[(*indices, *box.get_slices(header.levels[downsample]))]
        pixels = np.moveaxis(cropped.reshape(channel_count, box.height, box.width), 0, 2)
        if (
            options.is_brightfield and not array.fill_value
        ):  # A missing chunk reads as `fill_value`.
            pixels[~pixels.any(axis=2)] = 255 if pixels.dtype == np.uint8 else pixels.max()
        return pixels

    transforms = (
        *pyramid.get("coordinateTransformations", ()),
        *pyramid["datasets"][0].get("coordinateTransformations", ()),
    )
    scales = [transform["scale"] for transform in transforms if "scale" in transform]
    *outer_steps, step_y, step_x = np.prod(scales or [[0, 0]], axis=0)
    z_steps_um = (
        parse_length_um(step, spec.get("unit"))
        for axis, step, spec in zip(axes, outer_steps, axis_specs, strict=False)
        if axis == "z"
    )
    channels = metadata.get("omero", {}).get("channels", ())
    channel_names = tuple(channel.get("label", "") for channel in channels)
    header = Header(
        {factor: Box(0, 0, *level_sizes[index]) for factor, index in level_indices.items()},
        channel_count,
        pixel_size_um=parse_pixel_size_um(step_x, step_y, axis_specs[-1].get("unit")),
        channel_names=channel_names if len(channel_names) == channel_count else (),
        is_slide=math.prod(level_sizes[0]) > MAX_IN_MEMORY_PIXELS,
        z_step_um=next(z_steps_um, None),
    )
    return Scene(header, axis_sizes, read_region)
