"""Builds a TIFF file's scenes and their axes from tifffile's series."""

import math
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC, TiffFile, TiffPageSeries

from greenseg.box import Box
from greenseg.io.readers import ome_tiff
from greenseg.io.readers.tiff_metadata import TiffMetadata, read_metadata
from greenseg.io.readers.tiff_pages import check_layout, check_tiles, read_pages, read_tiles
from greenseg.io.scene import (
    MAX_IN_MEMORY_PIXELS,
    RGB_CHANNEL_NAMES,
    Header,
    PlaneCoordinates,
    ReaderOptions,
    Scene,
    crop_plane,
    find_integer_levels,
    is_false_color,
    make_single_level,
)
from greenseg.pixels import MAX_CHANNEL_COUNT, check_size

_APERIO_YCBCR_COMPRESSION = 33003  # This JPEG 2000 variant does not declare that it is not RGB.
_CHANNEL_AXES = "CES"  # These are tifffile's axis codes; E is the wavelength.
_UNNAMED_AXES = "IQ"
_MAX_THUMBNAIL_SIDE_PX = 320


def open_scenes(path: Path, options: ReaderOptions, resources: ExitStack) -> list[Scene]:
    tiff = resources.enter_context(TiffFile(path))
    first_page = tiff.pages.first
    # These properties are faster than `tiff.flags`.
    is_scanner_format = tiff.is_ndpi or tiff.is_scn or tiff.is_bif or tiff.is_philips
    if is_scanner_format or first_page.compression == _APERIO_YCBCR_COMPRESSION:
        from greenseg.io.readers import scanner_slide

        return scanner_slide.open_scenes(path, options, resources)
    entries = ome_tiff.list_series(path, tiff, resources) if tiff.is_ome else []
    entries = entries or [(series, read_metadata(series)) for series in _list_main_series(tiff)]
    return [_make_scene(series, metadata, options) for series, metadata in entries]


def _list_main_series(tiff: TiffFile) -> list[TiffPageSeries]:
    """Returns every series except thumbnails and a slide's label and overview images."""
    first_series, *other_series = tiff.series
    if first_series.kind != "imagej":
        expected_count = (tiff.imagej_metadata or {}).get("images", 1)
        if expected_count > len(tiff.pages):
            raise EOFError(f"the stack has {len(tiff.pages)} planes, expected {expected_count}")
    main_page = first_series.keyframe

    def is_associated_image(series: TiffPageSeries) -> bool:
        page = series.keyframe
        is_small = max(page.imagewidth, page.imagelength) <= _MAX_THUMBNAIL_SIDE_PX
        return (
            series.name in ("Thumbnail", "Label", "Macro")
            or page.is_reduced
            or (main_page.is_tiled and not page.is_tiled)
            or (is_small and 4 * page.size < main_page.size and series.kind != "shaped")
        )

    return [first_series, *(series for series in other_series if not is_associated_image(series))]


def _make_scene(series: TiffPageSeries, metadata: TiffMetadata, options: ReaderOptions) -> Scene:
    page = series.keyframe
    check_layout(page)
    if _has_channels_last(series):
        return _make_channels_last_scene(series, metadata)
    axis_sizes, page_table = _build_page_table(series, options)
    channel_count = page_table.shape[-1] * page.samplesperpixel
    has_channel_names = len(metadata.channel_names) == channel_count
    is_color = (
        page_table.shape[-1] == 1
        and not (has_channel_names and channel_count > 1)
        and not page.parent.is_lsm
        and (page.photometric != PHOTOMETRIC.MINISBLACK or any(page.extrasamples))
    )
    palette = _get_palette(series, options) if channel_count == 1 else None
    is_inverted = (
        page.photometric == PHOTOMETRIC.MINISWHITE
        and series.dtype.kind in "bu"
        and not options.is_label_image
        and not page.parent.is_imagej
    )

    levels = [level for level in series.levels if level.keyframe.is_tiled or level is series]
    level_sizes = [(level.keyframe.imagewidth, level.keyframe.imagelength) for level in levels]
    level_indices = find_integer_levels(level_sizes)
    if page.is_tiled:
        check_tiles(page)

    def read_region(coordinates: PlaneCoordinates, downsample: int, box: Box) -> NDArray:
        level = levels[level_indices[downsample]]
        page_indices = page_table[tuple(coordinates.values())].tolist()
        if page.is_tiled:
            pixels = read_tiles(level, page_indices, box, options.is_brightfield)
        else:
            pixels = crop_plane(read_pages(level, page_indices), box)
        if is_inverted:
            pixels = ~pixels if pixels.dtype == bool else 2**page.bitspersample - 1 - pixels
        return pixels if palette is None else palette[pixels[..., 0]]

    channel_count = channel_count if palette is None else len(RGB_CHANNEL_NAMES)
    if has_channel_names and palette is None:
        channel_names = metadata.channel_names
    else:
        channel_names = RGB_CHANNEL_NAMES if is_color and channel_count >= 3 else ()
    is_large = math.prod(level_sizes[0]) > MAX_IN_MEMORY_PIXELS
    header = Header(
        {factor: Box(0, 0, *level_sizes[index]) for factor, index in level_indices.items()},
        channel_count,
        is_color,
        metadata.pixel_size_um,
        channel_names,
        metadata.magnification,
        is_slide=page.is_tiled and (is_large or page.parent.is_svs or series.is_pyramidal),
        orientation=int(page.tags.valueof("Orientation", 1)),
        file_set_id=metadata.file_set_id,
        z_step_um=metadata.z_step_um,
    )
    return Scene(header, axis_sizes, read_region)


def _build_page_table(
    series: TiffPageSeries, options: ReaderOptions
) -> tuple[dict[str, int], NDArray]:
    """Returns the sizes of the axes that span pages, and page indices by those axes and channel."""
    page_count = series.size // series.keyframe.size
    shape: list[int] = []
    while math.prod(shape) < page_count:
        shape.append(series.shape[len(shape)])
    codes = list(series.axes[: len(shape)])
    if series.keyframe.photometric == PHOTOMETRIC.RGB and not series.keyframe.parent.is_lsm:
        codes = ["Q" if code == "C" else code for code in codes]  # Each RGB page is an image.
    unnamed_axes = [
        axis for axis, code in enumerate(codes) if code in _UNNAMED_AXES and shape[axis] > 1
    ]
    if unnamed_axes and not set(codes) & set(_CHANNEL_AXES):
        can_be_channels = (
            series.keyframe.samplesperpixel == 1 and shape[unnamed_axes[-1]] <= MAX_CHANNEL_COUNT
        )
        if options.pages_are_channels and can_be_channels:
            codes[unnamed_axes.pop()] = "C"
    if unnamed_axes and "Z" not in codes:  # ImageJ also reads an unnamed axis as z.
        codes[unnamed_axes[-1]] = "Z"
    channel_axes = [axis for axis, code in enumerate(codes) if code in _CHANNEL_AXES]
    plane_axes = [axis for axis in range(len(shape)) if axis not in channel_axes]
    axis_sizes = {
        codes[axis].lower() if codes[axis] in "TZ" else f"axis {axis}": shape[axis]
        for axis in plane_axes
    }
    page_table = np.arange(page_count).reshape(shape).transpose(plane_axes + channel_axes)
    return axis_sizes, page_table.reshape(*axis_sizes.values(), -1)


def _get_palette(series: TiffPageSeries, options: ReaderOptions) -> NDArray[np.uint8] | None:
    """Returns None if the stored values are the data, and any palette is only for display."""
    page = series.keyframe
    if options.is_label_image or page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None:
        return None
    palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
    used_entries = palette[: 1 + np.flatnonzero(palette.any(axis=1)).max(initial=0)]
    if (used_entries[1:] >= used_entries[:-1]).all():
        return None
    is_display_palette = page.parent.is_imagej or is_false_color(palette)
    return None if is_display_palette and not options.is_brightfield else palette


def _has_channels_last(series: TiffPageSeries) -> bool:
    """Detects a non-RGB channels-last array, which tifffile saves as one page per row."""
    if series.kind != "shaped" or series.ndim < 3 or not series.axes.endswith("YX"):
        return False
    *_, height, width, channel_count = series.shape
    return series.axes[-3] in _UNNAMED_AXES and channel_count <= 16 < min(height, width)


def _make_channels_last_scene(series: TiffPageSeries, metadata: TiffMetadata) -> Scene:
    *outer_sizes, height, width, channel_count = series.shape

    def read_region(coordinates: PlaneCoordinates, _: int, box: Box) -> NDArray:
        check_size(height, width)
        rows = range(coordinates["z"] * height, (coordinates["z"] + 1) * height)
        return crop_plane(series.asarray(key=rows).reshape(height, width, channel_count), box)

    header = Header(
        make_single_level(width, height), channel_count, pixel_size_um=metadata.pixel_size_um
    )
    return Scene(header, {"z": math.prod(outer_sizes)}, read_region)
