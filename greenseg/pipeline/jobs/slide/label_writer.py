"""Writing of a slide's label image, which is never entirely in memory."""

import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from greenseg.box import Box
from greenseg.export.image_writers import write_label_image
from greenseg.export.metadata import ExportMetadata
from greenseg.threads import map_ordered

#: Draws the objects that overlap a box into a zeroed array whose first pixel is the box's.
RasterizeBox = Callable[[NDArray[np.uint32], Box], None]

_TIFF_TILE_SIDE_PX = 512
_CHUNK_SIDE_PX = 2048  # of the area that is rasterized at once for TIFF tiles
_BAND_HEIGHT_PX = 512  # of the area that is rasterized at once for TIFF strips
_STRIP_HEIGHT_PX = 64
_MAX_STRIPPED_SIDE_PX = 2**14  # smaller images use strips, because ImageJ cannot read TIFF tiles


def write_slide_labels(
    file: IO[bytes],
    bounds: Box,
    rasterize_box: RasterizeBox,
    pixel_size_um: float | None,
    metadata: ExportMetadata,
    thread_count: int,
) -> None:
    tiff_layout: dict[str, Any] = {"shape": (bounds.height, bounds.width), "dtype": np.uint32}
    if max(bounds.width, bounds.height) <= _MAX_STRIPPED_SIDE_PX:
        segments = _encode_strips(bounds, rasterize_box, thread_count)
        tiff_layout |= {"rowsperstrip": _STRIP_HEIGHT_PX}
    else:
        segments = _encode_tiles(bounds, rasterize_box, thread_count)
        tiff_layout |= {"tile": (_TIFF_TILE_SIDE_PX, _TIFF_TILE_SIDE_PX), "bigtiff": True}
    write_label_image(file, segments, pixel_size_um, metadata, **tiff_layout)


def _split_into_bands(bounds: Box, height_px: int) -> list[Box]:
    tops = range(0, bounds.height, height_px)
    return [Box(0, top, bounds.width, height_px).intersect(bounds) for top in tops]


def _encode_strips(bounds: Box, rasterize_box: RasterizeBox, thread_count: int) -> Iterator[bytes]:
    def encode_band(band: Box) -> list[bytes]:
        labels = np.zeros((band.height, band.width), np.uint32)
        rasterize_box(labels, band)
        tops = range(0, band.height, _STRIP_HEIGHT_PX)
        return [zlib.compress(labels[top : top + _STRIP_HEIGHT_PX].tobytes(), 1) for top in tops]

    for strips in map_ordered(
        encode_band, _split_into_bands(bounds, _BAND_HEIGHT_PX), thread_count
    ):
        yield from strips


def _encode_tiles(bounds: Box, rasterize_box: RasterizeBox, thread_count: int) -> Iterator[bytes]:
    """Yields the TIFF tiles in raster order. Those at the right and bottom edges are padded."""
    side_px = _TIFF_TILE_SIDE_PX
    empty_tile = zlib.compress(bytes(4 * side_px**2), 9)

    def encode_chunk(chunk: Box) -> list[bytes]:
        padded = chunk.scale(1, side_px).scale(side_px)
        labels = np.zeros((padded.height, padded.width), np.uint32)
        rasterize_box(labels, chunk)
        tiles = (labels[box.get_slices(padded)] for box in padded.split_into_tiles(side_px))
        return [zlib.compress(tile.tobytes(), 1) if tile.any() else empty_tile for tile in tiles]

    for band in _split_into_bands(bounds, _CHUNK_SIDE_PX):
        chunks = list(
            map_ordered(encode_chunk, band.split_into_tiles(_CHUNK_SIDE_PX), thread_count)
        )
        row_count = -(-band.height // side_px)
        for row in range(row_count):
            for tiles in chunks:
                column_count = len(tiles) // row_count
                yield from tiles[row * column_count : (row + 1) * column_count]
