"""Converts saved annotations to the regions that limit a count."""

import os
from functools import lru_cache
from pathlib import Path

from greenseg.io.annotations import ANNOTATION_SUFFIXES, is_greenseg_export
from greenseg.io.discovery import find_files_for_image, group_files_by_image_name
from greenseg.io.image_file import ImagePlane
from greenseg.io.shapes import Shape, parse_shapes
from greenseg.regions import Region, Regions


def read_regions(path: str | os.PathLike[str]) -> Regions:
    """Reads annotations saved by QuPath, ImageJ, Aperio or LabelMe, for `Model.segment`.

    Points, lines and QuPath's detections are skipped. The class `Ignore*` and Aperio's negative
    outlines are subtracted from the other regions.

    Raises:
        ValueError: The file cannot be parsed, or contains no annotation with an area.
    """
    return _convert_to_regions(_read_region_shapes(Path(path)))


def find_annotation_file(path: Path, image_path: Path) -> Path:
    """Returns `path` or, if it is a directory, its annotation file with the image's name."""
    if not path.is_dir():
        return path
    paths = find_files_for_image(image_path, _index_annotation_files(path, path.stat().st_mtime_ns))
    candidates = [candidate for candidate in paths if not is_greenseg_export(candidate)]
    if len(candidates) != 1:
        names = ", ".join(candidate.name for candidate in candidates) or "none"
        raise ValueError(
            f"expected one annotation file with the image's name in {path}, found {names}"
        )
    return candidates[0]


def read_plane_regions(image: ImagePlane, plane_index: int, path: Path) -> Regions:
    """Reads one plane's regions. Annotations that are all on one plane apply to every plane."""
    try:
        shapes = _read_region_shapes(path)
        if image.position and len({tuple(shape.plane.items()) for shape in shapes}) > 1:
            shapes = [
                shape
                for shape in shapes
                if not shape.plane or shape.is_on_plane(image, plane_index)
            ]
            if not shapes:
                raise ValueError(f"no annotation lies on plane {plane_index}, expected at least 1")
        image_box = image.header.levels[1]
        for shape in shapes:
            region = _convert_to_regions([shape._replace(is_negative=False, names=())])
            if not region.compute_bounds(image_box).area:
                raise ValueError(
                    f"an annotation lies outside the {image_box.width} x {image_box.height} image; "
                    "check that the annotations belong to this image"
                )
        return _convert_to_regions(shapes)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


@lru_cache(maxsize=1)
def _index_annotation_files(directory: Path, mtime_ns: int) -> dict[str, list[Path]]:
    """Groups the annotation files by image name. `mtime_ns` only invalidates the cache."""
    return group_files_by_image_name(directory, ANNOTATION_SUFFIXES)


def _read_region_shapes(path: Path) -> list[Shape]:
    shapes = [shape for shape in parse_shapes(path) if shape.contours and not shape.is_detection]
    if not shapes:
        raise ValueError("the file contains no annotation with an area, expected at least 1")
    return shapes


def _convert_to_regions(shapes: list[Shape]) -> Regions:
    return Regions(
        Region(
            shape.contours,
            next(filter(None, shape.names), ""),
            shape.class_name,
            shape.is_negative or shape.is_ignored,
        )
        for shape in shapes
    )
