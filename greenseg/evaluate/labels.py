"""Reads the labels of each plane of an image, from an annotation file or a label image."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from greenseg.io.annotations import (
    ANNOTATION_SUFFIXES,
    MaskedLabels,
    is_greenseg_export,
    rasterize_annotations,
    read_annotations,
    read_area_shapes,
)
from greenseg.io.formats import detect_format
from greenseg.io.image_file import ImageFile
from greenseg.io.scene import ReaderOptions


def make_label_readers(path: Path, image_file: ImageFile) -> dict[int, Callable[[], MaskedLabels]]:
    """Maps the index of each labeled plane to a function that reads its labels.

    With an annotation file, a plane of a stack counts as labeled only if it has an outline.
    """
    plane_count = len(image_file)
    planes = [image_file.get_plane(index) for index in range(plane_count)]
    image_shapes = [plane.header.levels[1][:1:-1] for plane in planes]
    if path.suffix.lower() not in ANNOTATION_SUFFIXES:
        label_file = ImageFile(path, ReaderOptions(is_label_image=True))
        if len(label_file) != plane_count:
            raise ValueError(
                f"the labels have {len(label_file)} planes, but the image has {plane_count}"
            )
        return {
            index: partial(_read_label_image, path, label_file, index, image_shape)
            for index, image_shape in enumerate(image_shapes)
        }
    if plane_count == 1:
        return {0: partial(read_annotations, path, image_shapes[0])}
    shapes = read_area_shapes(path)
    keep_large_objects = is_greenseg_export(path)
    if len(image_file.scenes) > 1 or not all(shape.plane for shape in shapes):
        raise ValueError(
            f"the image has {plane_count} planes, but the outlines do not specify their plane"
        )
    shapes_by_plane = [
        [shape for shape in shapes if shape.is_on_plane(plane, index)]
        for index, plane in enumerate(planes)
    ]
    assigned_ids = {id(shape) for plane_shapes in shapes_by_plane for shape in plane_shapes}
    if unassigned_count := len(shapes) - len(assigned_ids):
        raise ValueError(
            f"{unassigned_count} of {len(shapes)} outlines lie on planes that the image does not "
            f"have; it has {plane_count} planes"
        )
    return {
        index: partial(rasterize_annotations, plane_shapes, image_shapes[index], keep_large_objects)
        for index, plane_shapes in enumerate(shapes_by_plane)
        if plane_shapes
    }


def _read_label_image(
    path: Path, file: ImageFile, plane_index: int, image_shape: tuple[int, ...]
) -> MaskedLabels:
    values = file.get_plane(plane_index).pixels
    if detect_format(path) == "Jpeg":  # JPEG blurs a mask's edges, and cannot store object ids.
        values = np.atleast_3d(values).max(axis=2) > 127
    if values.ndim == 3:
        colors = values[..., : 1 if values.shape[2] == 2 else 3]
        if (colors != values[..., :1]).any():
            raise ValueError("the labels are in colour, expected one id for each pixel")
        values = values[..., 0]
    if values.shape != image_shape:
        raise ValueError(f"the labels are {values.shape}, but the image is {image_shape}")
    return values, None


def normalize_background(values: NDArray, name: str) -> NDArray:
    """Relabels `values` so that the background is 0.

    A mask may be black on white or consist of 1 and 2, and a label image may use 1 as background.
    The background is then the value that covers most of the border and encloses another value.
    """
    ids = np.unique(values)
    if len(ids) == 1 or ids[0] < 0 or (ids[0] == 0 and len(ids) > 2):
        return values
    border = np.concatenate([values[[0, -1]].ravel(), values[:, [0, -1]].ravel()])
    border_values, border_counts = np.unique(border, return_counts=True)
    if (background := border_values[border_counts.argmax()]) == 0:
        return values
    components, component_count = ndimage.label(values != background)
    border_component_ids = np.union1d(components[[0, -1]], components[:, [0, -1]])
    background_areas = np.bincount(ndimage.label(values == background)[0].ravel())[1:]
    encloses_object = (
        component_count > np.count_nonzero(border_component_ids)
        and background_areas.max() > 0.8 * background_areas.sum()
    )
    if encloses_object and 2 * border_counts.max() > len(border):
        warnings.warn(f"{name}: the labels' background is taken to be {background:g}", stacklevel=2)
        return np.where(values == background, 0, values.astype(np.int64) + 1)
    if ids[0] > 0:
        raise ValueError(
            f"the labels have no 0 (the minimum is {ids[0]}), and no other value is clearly the "
            "background; set the background to 0"
        )
    return values
