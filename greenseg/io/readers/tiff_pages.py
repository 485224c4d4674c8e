"""Decodes the pages of a TIFF file, or only the tiles that intersect a box."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage, TiffPageSeries

from greenseg.box import Box
from greenseg.io.formats import CorruptImageError
from greenseg.pixels import UnsupportedImageError, composite_over_white

_MAX_TILE_PIXELS = 2**26
_SUPPORTED_PHOTOMETRICS = (
    PHOTOMETRIC.RGB,
    PHOTOMETRIC.MINISBLACK,
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.PALETTE,
)
_JPEG_COMPRESSIONS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_ALPHA_SAMPLES = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def check_layout(page: TiffPage) -> None:
    decodes_to_rgb = (
        page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG_COMPRESSIONS
    )
    if page.photometric not in _SUPPORTED_PHOTOMETRICS and not decodes_to_rgb:
        color_space = PHOTOMETRIC(page.photometric).name
        raise UnsupportedImageError(
            f"the TIFF's color space is {color_space}, expected RGB, grayscale or a palette; "
            "save it as RGB"
        )
    if page.imagedepth > 1:
        raise UnsupportedImageError(
            f"the TIFF's ImageDepth is {page.imagedepth}, expected 1; "
            "save the volume as a stack of planes"
        )
    if page.tilewidth * page.tilelength > _MAX_TILE_PIXELS:
        raise UnsupportedImageError(
            f"the tiles are {page.tilewidth} x {page.tilelength}, too large to read; "
            f"expected at most {_MAX_TILE_PIXELS} pixels per tile"
        )


def read_pages(series: TiffPageSeries, page_indices: list[int]) -> NDArray:
    """Returns the pages as one (height, width, channel) array."""
    keyframe = series.keyframe
    planes = []
    for page_index in page_indices:
        if series.is_truncated:  # One IFD describes all pages, whose pixel data is contiguous.
            file = keyframe.parent.filehandle
            file.seek(keyframe.dataoffsets[0] + page_index * keyframe.nbytes)
            dtype = keyframe.parent.byteorder + series.dtype.char
            planes.append(file.read_array(dtype, keyframe.size))
            continue
        with _open_page(series, page_index) as page:
            end_offsets = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
            _check_file_size(page, max(end_offsets))
            planes.append(page.asarray())
    stack = (np.stack(planes) if planes[1:] else planes[0]).reshape(-1, *keyframe.shaped)
    # The axes of `stack` are (page, separate samples, depth, row, column, interleaved samples).
    return np.moveaxis(stack, (3, 4), (0, 1)).reshape(keyframe.imagelength, keyframe.imagewidth, -1)


def check_tiles(page: TiffPage) -> None:
    if len(page.dataoffsets) < (expected_count := math.prod(page.chunked)):
        raise EOFError(
            f"the file lists too few tiles for {page.imagewidth} x {page.imagelength} pixels: "
            f"{len(page.dataoffsets)}, expected {expected_count}"
        )


def read_tiles(
    series: TiffPageSeries, page_indices: list[int], box: Box, is_brightfield: bool
) -> NDArray:
    """Reads `box` from tiled pages, in a third of the time that OpenSlide takes.

    A missing tile is white if `is_brightfield`, and black otherwise.
    """
    keyframe = series.keyframe
    tile_width, tile_height = keyframe.tilewidth, keyframe.tilelength
    column_count = -(-keyframe.imagewidth // tile_width)
    row_count = -(-keyframe.imagelength // tile_height)
    rows = range(box.y // tile_height, (box.y + box.height - 1) // tile_height + 1)
    columns = range(box.x // tile_width, (box.x + box.width - 1) // tile_width + 1)
    channels_per_page = keyframe.samplesperpixel
    channels_per_tile = keyframe.shaped[-1]
    channel_count = len(page_indices) * channels_per_page
    pixels = np.zeros((box.height, box.width, channel_count), keyframe.dtype)
    missing_areas = []
    for channel in range(0, channel_count, channels_per_tile):
        page_offset, sample = divmod(channel, channels_per_page)
        channels = slice(channel, channel + channels_per_tile)
        with _open_page(series, page_indices[page_offset]) as page:
            for row in rows:
                for column in columns:
                    tile_box = Box(column * tile_width, row * tile_height, tile_width, tile_height)
                    overlap = tile_box.intersect(box)
                    destination = pixels[overlap.get_slices(box)][..., channels]
                    tile = _decode_tile(page, (sample * row_count + row) * column_count + column)
                    if tile is None:
                        missing_areas.append(destination)
                    else:
                        destination[:] = tile[0][overlap.get_slices(tile_box)]
    if is_brightfield and missing_areas:
        white_level = 255 if pixels.dtype == np.uint8 else pixels.max()
        for area in missing_areas:
            area[:] = white_level
    if is_brightfield and keyframe.photometric == PHOTOMETRIC.RGB and channel_count == 4:
        has_alpha = set(keyframe.extrasamples) & set(_ALPHA_SAMPLES)
        return composite_over_white(pixels) if has_alpha else pixels[..., :3]
    return pixels


@contextmanager
def _open_page(series: TiffPageSeries, page_index: int) -> Iterator[Any]:
    """Yields a page. If it is in another file of the set, that file is open only in the block."""
    if (page := series[page_index]) is None:
        raise CorruptImageError(
            f"the metadata lists page {page_index}, but the page or its file is missing"
        )
    file = page.parent.filehandle
    if not file.closed:
        yield page
        return
    file.open()
    try:
        yield page
    finally:
        file.close()


def _check_file_size(page: Any, end_offset: int) -> None:
    if end_offset > (size_bytes := page.parent.filehandle.size):
        raise EOFError(f"the file has {size_bytes} bytes, expected at least {end_offset}")


def _decode_tile(page: Any, index: int) -> NDArray | None:
    if (size_bytes := page.databytecounts[index]) == 0:
        return None
    _check_file_size(page, page.dataoffsets[index] + size_bytes)
    file = page.parent.filehandle
    file.seek(page.dataoffsets[index])
    data = file.read(size_bytes)
    # A JPEG decoder silently fills the missing part of a truncated stream with gray.
    is_jpeg = page.keyframe.compression == COMPRESSION.JPEG
    if is_jpeg and not data.rstrip(b"\0").endswith(b"\xff\xd9"):
        raise EOFError(f"JPEG tile {index} has no end-of-image marker, expected 0xFFD9")
    return page.keyframe.decode(data, index, jpegtables=page.jpegtables)[0]
