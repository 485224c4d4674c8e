"""Reads images with classified points, for training or scoring a nucleus classifier."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from greenseg.box import Box
from greenseg.evaluate.class_metrics import MATCH_RADIUS_UM, match_points
from greenseg.evaluate.dataset import Pair, prefix_errors_with_path
from greenseg.io.image_file import read_image
from greenseg.io.points import ClassAnnotations, read_class_annotations
from greenseg.options import SegmentOptions
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.regions import Regions
from greenseg.segmentation import Segmentation

_TILE_SIZE_PX = 2048  # Of a larger image, only the tiles that have annotations are read.
_TILE_MARGIN_PX = 256


@dataclass(frozen=True)
class ClassExample:
    name: str
    pixels: NDArray
    options: SegmentOptions  # These fix the scale.
    inner_box: Box  # The tile without its margin.
    points: NDArray[np.float64]  # Each row is (x, y).
    classes: NDArray[np.str_]


def match_points_to_nuclei(result: Segmentation, points: NDArray) -> tuple[NDArray, NDArray]:
    """Returns the indices of the matched points, and the indices of their nuclei."""
    pixel_size_um = result.pixel_size_um or result.calibration.nominal_pixel_size_um
    return match_points(points, result.values[:, :2], MATCH_RADIUS_UM / pixel_size_um)


def read_class_pair(pair: Pair, config: JobConfig) -> Iterator[ClassExample]:
    """Yields an example for each tile. A ValueError starts with the path of the invalid file."""
    with prefix_errors_with_path(pair.image):
        image = read_image(pair.image, None, config.make_reader_options())
    image_box = image.header.levels[1]
    with prefix_errors_with_path(pair.labels):
        annotations = read_class_annotations(pair.labels)
        outline_boxes = [
            Regions([outline]).compute_bounds(image_box) for outline in annotations.outlines
        ]
        if outside_count := np.count_nonzero(~_is_inside(annotations.points, image_box.expand(2))):
            raise ValueError(
                f"{outside_count} points lie outside the {image_box.width} x {image_box.height} "
                "image; expected coordinates in pixels"
            )
    for tile in image_box.split_into_tiles(_TILE_SIZE_PX):
        is_in_tile = _is_inside(annotations.points.clip(0, np.subtract(image_box[2:], 1)), tile)
        outlines = [
            outline
            for outline, box in zip(annotations.outlines, outline_boxes, strict=True)
            if box.intersect(tile).area
        ]
        if not (is_in_tile.any() or outlines or tile == image_box):
            continue
        read_box = tile.expand(_TILE_MARGIN_PX).intersect(image_box)
        with prefix_errors_with_path(pair.image):
            pixels = image.read(1, read_box)
            options = config.resolve_options(image, pixels.view)[0].drop_measurements()
            options = options.replace(axes=image.axes.ljust(3, "C"))
            result = config.model.segment(pixels, options=options)
        model = config.model.core
        if not model.get_given_pixel_nm(options.pixel_size_um, options.diameter_px):
            diameter_px = 1000 * model.nucleus_diameter_um / result.calibration.core.pixel_nm
            options = options.replace(diameter_px=diameter_px)
        centers = result.values[:, :2] + read_box[:2]
        tile_annotations = ClassAnnotations(
            annotations.points[is_in_tile], annotations.classes[is_in_tile], outlines
        )
        points, classes = _convert_to_points(
            tile_annotations, centers[_is_inside(centers, tile)], tile
        )
        inner_box = tile._replace(x=tile.x - read_box.x, y=tile.y - read_box.y)
        yield ClassExample(
            pair.image.name, pixels, options, inner_box, points - read_box[:2], classes
        )


def _convert_to_points(
    annotations: ClassAnnotations, centers: NDArray, tile: Box
) -> tuple[NDArray, NDArray]:
    """Returns points and classes, with each outline replaced by the `centers` inside it.

    An outline that contains no center represents one missed nucleus.
    """
    points = list(annotations.points)
    classes = annotations.classes.tolist()
    is_unassigned = np.ones(len(centers), bool)
    regions = [Regions([outline]) for outline in annotations.outlines]
    # Where outlines overlap, the smaller one takes precedence.
    for region in sorted(regions, key=lambda region: region.compute_bounds(tile).area):
        box = region.compute_bounds(tile)
        indices = np.flatnonzero(_is_inside(centers, box))
        x, y = (centers[indices] - box[:2]).astype(int).T
        mask = region.rasterize_mask(box)
        indices = indices[mask[y, x]]
        region_points = list(centers[indices[is_unassigned[indices]]])
        if len(indices) == 0 and mask.any() and box == region.compute_bounds(tile.expand(1)):
            region_points = [np.argwhere(mask).mean(axis=0)[::-1] + 0.5 + box[:2]]
        is_unassigned[indices] = False
        points += region_points
        classes += [*region.class_names] * len(region_points)
    return np.reshape(points, (-1, 2)), np.array(classes, str)


def _is_inside(points: NDArray, box: Box) -> NDArray[np.bool_]:
    is_in_range = (points >= box[:2]) & (points < np.add(box[:2], box[2:]))
    return is_in_range[:, 0] & is_in_range[:, 1]


def select_inner_nuclei(example: ClassExample, result: Segmentation) -> NDArray[np.bool_]:
    """Returns a mask of the nuclei that belong to this tile, and not to an adjacent one."""
    return _is_inside(result.values[:, :2], example.inner_box)
