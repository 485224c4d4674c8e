"""Rasterizes saved outlines to labels, and separates objects from included and excluded regions."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from greenseg import _core
from greenseg.io.input_spec import GENERATOR_TAG
from greenseg.io.shapes import Shape, parse_shapes

ANNOTATION_SUFFIXES = (".geojson", ".json", ".gz", ".zip", ".roi", ".xml")
_REGION_NAME_PATTERN = r"\s*(region|roi)\b"
# An outline is a region if it encloses others and exceeds the median area by this factor.
_MIN_REGION_AREA_RATIO = 10

#: A label image and the mask of its annotated pixels, which is None if all are annotated.
MaskedLabels = tuple[NDArray[np.uint32], NDArray[np.bool_] | None]


def read_annotations(path: Path, image_shape: tuple[int, ...]) -> MaskedLabels:
    """Reads and rasterizes the annotations of a single-plane image."""
    shapes = read_area_shapes(path)
    if len(planes := {tuple(shape.plane.items()) for shape in shapes if shape.plane}) > 1:
        raise ValueError(f"the outlines lie on {len(planes)} planes, but the image has 1 plane")
    return rasterize_annotations(shapes, image_shape, is_greenseg_export(path))


def read_area_shapes(path: Path) -> list[Shape]:
    """Returns the shapes that have an area. Raises ValueError if most shapes have none."""
    all_shapes = parse_shapes(path)
    shapes = [shape for shape in all_shapes if shape.contours]
    if 2 * len(shapes) < len(all_shapes):
        raise ValueError(
            f"{len(all_shapes) - len(shapes)} of {len(all_shapes)} shapes are points or lines, "
            "expected outlines with an area"
        )
    return shapes


def rasterize_annotations(
    shapes: list[Shape], image_shape: tuple[int, ...], keep_large_objects: bool
) -> MaskedLabels:
    """Rasterizes `shapes`. Where outlines overlap, the earlier one takes precedence.

    With `keep_large_objects`, no outline is classified as a region because of its size.
    """
    boxes = _compute_bounding_boxes(shapes)
    is_outside = ((boxes[:, 0] > image_shape[1::-1]) | (boxes[:, 1] < 0)).any(axis=1)
    if outside_count := np.count_nonzero(is_outside):
        raise ValueError(
            f"{outside_count} of {len(shapes)} outlines lie outside the "
            f"{image_shape[1]} x {image_shape[0]} image"
        )
    ignored_shapes = [shape for shape in shapes if shape.is_ignored]
    negative_shapes = [shape for shape in shapes if shape.is_negative]
    shapes = [shape for shape in shapes if not shape.is_negative and not shape.is_ignored]
    region_indices = _find_region_indices(shapes, use_size=not keep_large_objects)
    objects = [shape for index, shape in enumerate(shapes) if index not in region_indices]
    labels = _fill_shapes(objects, image_shape)
    if objects and not labels.any():
        raise ValueError(
            f"none of the {len(objects)} outlines contains a pixel center, "
            "expected coordinates in pixels"
        )
    if not (region_indices or ignored_shapes or negative_shapes):
        return labels, None
    regions = [shapes[index] for index in region_indices]
    annotated_mask = _fill_shapes(regions, image_shape) > 0 if regions else labels >= 0
    # A negative outline is a hole inside an object, and excludes tissue elsewhere.
    negative_mask = _fill_shapes(negative_shapes, image_shape) > 0
    annotated_mask &= _fill_shapes(ignored_shapes, image_shape) == 0
    annotated_mask &= ~(negative_mask & (labels == 0))
    labels[negative_mask] = 0
    return labels, None if annotated_mask.all() else annotated_mask


def is_greenseg_export(path: Path) -> bool:
    content = path.read_bytes()
    return GENERATOR_TAG.encode() in content[:100] + content[-100:]


def _fill_shapes(shapes: list[Shape], image_shape: tuple[int, ...]) -> NDArray[np.uint32]:
    labels = np.zeros(image_shape[:2], np.uint32)
    if contours := [contour for shape in shapes for contour in shape.contours]:
        contour_counts = [len(shape.contours) for shape in shapes]
        object_ids = np.repeat(np.arange(1, len(shapes) + 1, dtype=np.uint32), contour_counts)
        offsets = np.cumsum([0, *map(len, contours)]).astype(np.uint32)
        _core.fill_contours(labels, object_ids, offsets, np.vstack(contours))
    return labels


def _compute_bounding_boxes(shapes: list[Shape]) -> NDArray:
    """Returns an array indexed by [shape, minimum or maximum, x or y]."""
    vertex_arrays = (np.vstack(shape.contours) for shape in shapes)
    boxes = [(vertices.min(axis=0), vertices.max(axis=0)) for vertices in vertex_arrays]
    return np.array(boxes).reshape(-1, 2, 2)


def _find_region_indices(shapes: list[Shape], use_size: bool) -> set[int]:
    region_indices = {
        index for index, shape in enumerate(shapes) if shape.matches_name(_REGION_NAME_PATTERN)
    }
    if len(region_indices) > len(shapes) / 2:  # The annotation tool names every outline so.
        region_indices = set()
    region_indices |= {index for index, shape in enumerate(shapes) if "Region*" in shape.names}
    if not (use_size and shapes):
        return region_indices
    boxes = _compute_bounding_boxes(shapes)
    areas = np.diff(boxes, axis=1).prod(axis=(1, 2))
    centers = boxes.mean(axis=1)
    for index in np.flatnonzero(areas > _MIN_REGION_AREA_RATIO * np.median(areas)).tolist():
        if ((centers > boxes[index, 0]) & (centers < boxes[index, 1])).all(axis=1).sum() > 2:
            from skimage.measure import points_in_poly

            enclosing_counts = sum(
                points_in_poly(centers, contour).astype(int) for contour in shapes[index].contours
            )
            if np.delete(enclosing_counts % 2, index).sum() >= 2:
                region_indices.add(index)
    return region_indices
