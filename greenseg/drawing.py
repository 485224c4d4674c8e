"""Rendering of a result on its image."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from greenseg import _core
from greenseg.box import Box
from greenseg.colors import CELL_OUTLINE_COLOR
from greenseg.regions import Regions
from greenseg.results import ObjectBatch
from greenseg.segmentation import Segmentation


def overlay(image: ArrayLike, result: Segmentation, axes: str | None = None) -> NDArray[np.uint8]:
    """Returns the image in 8-bit RGB, with each object outlined in its class's or grade's color.

    Pixels outside the result's regions are dimmed.

    Args:
        image: The image that was segmented.
        result: The result of `Model.segment` for that image.
        axes: The axes that were given to `Model.segment`.

    Example:
        >>> from greenseg import load
        >>> from greenseg.synthetic import draw_tile
        >>> tile = draw_tile(nuclei=12)[0]
        >>> overlay(tile, load("he").segment(tile, pixel_size_um=0.25)).shape
        (384, 384, 3)
    """
    pixels = result.modality.convert_pixels(image, axes)
    if pixels.shape[:2] != result.labels.shape:
        raise ValueError(
            f"the image is {pixels.shape[:2]}, but the labels are {result.labels.shape}"
        )
    rgb = result.modality.to_display_rgb(pixels, result.channel)
    dim_outside_regions(rgb, result.regions, Box(0, 0, *result.labels.shape[::-1]))
    if result.cell_labels is not None:
        _core.draw_edges(rgb, result.cell_labels, np.array([CELL_OUTLINE_COLOR], np.uint8))
    draw_outlines(rgb, result.labels, result)
    return rgb


def draw_outlines(rgb: NDArray[np.uint8], labels: NDArray, objects: ObjectBatch) -> None:
    """Draws the edges of `labels` into `rgb`. Label i + 1 has the color of row i of `objects`."""
    _core.draw_edges(rgb, labels, objects.schema.compute_outline_colors(objects.measurements))


def dim_outside_regions(rgb: NDArray[np.uint8], regions: Regions | None, box: Box) -> None:
    """Dims the pixels of `rgb`, which covers `box`, that lie outside `regions`."""
    if regions:
        np.copyto(rgb, rgb // 2 + 40, where=~regions.rasterize_mask(box)[..., None])
