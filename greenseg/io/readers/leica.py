"""Reads Leica LIF files with liffile. A spectral axis is read as channels."""

import math
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from liffile import LifFile
from numpy.typing import NDArray

from greenseg.box import Box
from greenseg.io.scene import (
    RGB_CHANNEL_NAMES,
    Header,
    PlaneCoordinates,
    ReaderOptions,
    Scene,
    crop_plane,
    make_single_level,
    parse_length_um,
    parse_pixel_size_um,
)

_CHANNEL_AXES = ("C", "λ", "Λ")  # λ is the emission and Λ the excitation wavelength.


def open_scenes(path: Path, options: ReaderOptions, resources: ExitStack) -> list[Scene]:
    images = resources.enter_context(LifFile(path)).images
    return [
        _make_scene(image)
        for image in images
        if not image.is_flim and set("XY") <= set(image.frames.frame_dims)
    ]


def _make_scene(image: Any) -> Scene:
    outer_sizes = {
        axis: size for axis, size in image.sizes.items() if axis not in image.frames.frame_dims
    }
    channel_sizes = {axis: size for axis, size in outer_sizes.items() if axis in _CHANNEL_AXES}
    lif_axes = {axis.lower(): axis for axis in outer_sizes if axis not in channel_sizes}
    samples_per_pixel = image.sizes.get("S", 1)
    is_color = samples_per_pixel == 3 and not channel_sizes

    def read_region(coordinates: PlaneCoordinates, _: int, box: Box) -> NDArray:
        plane = {lif_axes[axis]: index for axis, index in coordinates.items()}
        channels = (
            dict(zip(channel_sizes, indices, strict=True))
            for indices in product(*map(range, channel_sizes.values()))
        )
        return np.concatenate(
            [crop_plane(image.frame(**plane, **channel), box) for channel in channels], axis=2
        )

    step_x_m, step_y_m, step_z_m = (
        np.diff(image.coords[axis][:2]).sum() if axis in image.coords else 0 for axis in "XYZ"
    )
    channel_names: tuple[str, ...] = RGB_CHANNEL_NAMES if is_color else ()
    if len(channel_sizes) == 1 and (axis := next(iter(channel_sizes))) != "C":
        channel_names = tuple(f"{1e9 * wavelength_m:.0f}" for wavelength_m in image.coords[axis])
    elif "C" in channel_sizes:
        channel_names = _get_fluorophore_names(image, channel_sizes["C"])
    header = Header(
        make_single_level(image.sizes["X"], image.sizes["Y"]),
        samples_per_pixel * math.prod(channel_sizes.values()),
        is_color,
        parse_pixel_size_um(step_x_m, step_y_m, "m"),
        channel_names,
        z_step_um=parse_length_um(step_z_m, "m"),
    )
    return Scene(header, {name: outer_sizes[axis] for name, axis in lif_axes.items()}, read_region)


def _get_fluorophore_names(image: Any, channel_count: int) -> tuple[str, ...]:
    names = [
        entry.findtext("Value", "").removeprefix("Leica/")
        for entry in image.xml_element.iterfind("Data/Image/ImageDescription/Channels/*/*")
        if entry.findtext("Key") == "DyeName"
    ]
    return tuple(names) if len(names) == channel_count else ()
