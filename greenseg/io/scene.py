"""The interface of every reader: scenes with named axes, whose pixels are read on demand."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from greenseg.box import Box
from greenseg.pixels import UnsupportedImageError

PixelSize = tuple[float, float] | None  # (x, y) in micrometers, from unvalidated metadata.
PlaneCoordinates = dict[str, int]  # The index along each axis of a scene, such as {"t": 2, "z": 0}.
UM_PER_INCH = 25400
RGB_CHANNEL_NAMES = ("red", "green", "blue")
MAX_IN_MEMORY_PIXELS = 2**24  # An image of up to this many pixels fits easily in memory.
MIN_PRINT_PIXEL_SIZE_UM = 10  # This is about 2,500 dpi.
_MAX_SIDE_PX = 2**20
_UM_PER_UNIT = {
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "microns", "micrometer"), 1.0),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("m", "meter"), 1e6),
    "inch": UM_PER_INCH,
}


class ReaderOptions(NamedTuple):
    """The options that control how a reader interprets a file."""

    is_brightfield: bool = True  # Unscanned areas are white, and a palette gives true colors.
    is_label_image: bool = False  # The stored values are returned, without palette or inversion.
    pages_are_channels: bool = False  # This applies to a TIFF whose page axis is unnamed.
    stack: str | None = None  # "max" projects along z, and "3d" keeps z within each ImagePlane.


class ScanRegion(NamedTuple):
    """One of the scan regions in an ultrasound frame."""

    box: Box
    pixel_size_um: PixelSize


class Header(NamedTuple):
    #: The extent of each pyramid level, by downsample. Non-integer downsamples are omitted.
    levels: dict[int, Box]
    channel_count: int
    #: The channels are color components, optionally with alpha, and not separate acquisitions.
    is_color: bool = False
    pixel_size_um: PixelSize = None
    channel_names: tuple[str, ...] = ()
    magnification: float | None = None  # The objective's magnification, from the metadata.
    is_slide: bool = False  # The image should be read one tile at a time.
    scan_regions: tuple[ScanRegion, ...] = ()
    orientation: int = 1  # The EXIF orientation, by which image viewers rotate the image.
    file_set_id: str | None = None  # All files that store parts of this scene have the same value.
    z_step_um: float | None = None


class Scene(NamedTuple):
    header: Header
    axis_sizes: dict[
        str, int
    ]  # The sizes of the axes other than channel, y and x, outermost first.
    #: Takes (coordinates, downsample, box) and returns a (height, width, channel) array. The box is
    #: in the pixels of that level.
    read: Callable[[PlaneCoordinates, int, Box], NDArray]


def make_single_level(width: int, height: int) -> dict[int, Box]:
    return {1: Box(0, 0, width, height)}


def find_integer_levels(level_sizes: list[tuple[int, int]]) -> dict[int, int]:
    """Maps each integer downsample to its index in `level_sizes`, a list of (width, height)."""
    width, height = level_sizes[0]
    if max(width, height) > _MAX_SIDE_PX:
        raise UnsupportedImageError(
            f"the image is {width} x {height}, over the limit of {_MAX_SIDE_PX} pixels per side"
        )
    level_indices: dict[int, int] = {}
    for index, (level_width, level_height) in enumerate(level_sizes):
        factor = round(width / level_width)
        if abs(width / factor - level_width) < 2 and abs(height / factor - level_height) < 2:
            level_indices.setdefault(factor, index)
    return level_indices


def crop_plane(plane: NDArray, box: Box) -> NDArray:
    """Crops `plane` to `box`, for readers that can only decode a full plane."""
    return np.atleast_3d(plane)[box.y : box.y + box.height, box.x : box.x + box.width]


def parse_pixel_size_um(x: object, y: object, unit: object) -> PixelSize:
    """Returns None if `x` or `y` is missing, or if `unit` is not a unit of length."""
    if not (x and y and (um_per_unit := _UM_PER_UNIT.get(str(unit).lower()))):
        return None
    x_um, y_um = (abs(float(str(size).replace(",", "."))) * um_per_unit for size in (x, y))
    return (x_um, y_um) if x_um and y_um else None


def parse_length_um(length: object, unit: object) -> float | None:
    size_um = parse_pixel_size_um(length, length, unit)
    return size_um[0] if size_um else None


def convert_resolution_to_um(resolution: tuple[float, float], unit: str) -> PixelSize:
    """Converts dots per `unit` to a pixel size. Returns None for a screen or print resolution."""
    if not min(resolution) > 0:
        return None
    size_um = parse_pixel_size_um(1 / resolution[0], 1 / resolution[1], unit)
    return size_um if size_um and max(size_um) < MIN_PRINT_PIXEL_SIZE_UM else None


def parse_magnification(text: object) -> float | None:
    """Returns None unless `text` is a plausible magnification for an objective."""
    if not (match := re.fullmatch(r"\s*(\d+[.,]?\d*)\s*", str(text))):
        return None
    magnification = float(match[1].replace(",", "."))
    return magnification if 1 <= magnification <= 200 else None


def is_false_color(palette: NDArray) -> bool:
    """Returns whether `palette` is a smooth 256-entry colormap for intensities, such as "fire"."""
    steps = np.abs(np.diff(palette.astype(int), axis=0))
    return len(palette) == 256 and steps.max() <= 24 and bool(np.ptp(palette, axis=1).any())
