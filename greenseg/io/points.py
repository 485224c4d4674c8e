"""Reads class annotations from a table of points or from QuPath objects."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from greenseg.io.shapes import parse_shapes
from greenseg.regions import Region

POINT_SUFFIXES = (".csv", ".tsv", ".txt")
_COLUMN_ALIASES = (("x", "x_px"), ("y", "y_px"), ("class", "classification"))


class ClassAnnotations(NamedTuple):
    points: NDArray[np.float64]  # Each row is (x, y) in pixels.
    classes: NDArray[np.str_]  # There is one class name for each point.
    outlines: list[Region]  # Each outline assigns its class to the nuclei inside it.


def read_class_annotations(path: Path) -> ClassAnnotations:
    """Reads the annotations that have a class other than `Ignore*`."""
    outlines = []
    if path.suffix.lower() in POINT_SUFFIXES:
        rows = _read_point_table(path)
    else:
        shapes = [
            shape for shape in parse_shapes(path) if shape.class_name and not shape.is_ignored
        ]
        rows = [(x, y, shape.class_name) for shape in shapes for x, y in shape.points]
        outlines = [
            Region(shape.contours, kind=shape.class_name) for shape in shapes if shape.contours
        ]
    points = np.array([row[:2] for row in rows], np.float64).reshape(-1, 2)
    if not (is_finite := np.isfinite(points).all(axis=1)).all():
        x, y = points[~is_finite][0]
        raise ValueError(f"a point has the coordinates ({x}, {y}), expected finite numbers")
    return ClassAnnotations(points, np.array([row[2] for row in rows], str), outlines)


def _read_point_table(path: Path) -> list[tuple[float, float, str]]:
    header_line, *lines = path.read_text("utf-8-sig").splitlines() or [""]
    # A spreadsheet that writes decimal commas uses semicolons as delimiters.
    header, *rows = csv.reader([header_line, *lines], delimiter=max(",\t;", key=header_line.count))
    column_names = [name.strip().lower() for name in header]
    column_indices = [
        next((column_names.index(alias) for alias in aliases if alias in column_names), None)
        for aliases in _COLUMN_ALIASES
    ]
    if None in column_indices:
        raise ValueError(
            f"expected the columns x, y and class, found {', '.join(header) or 'none'}"
        )
    points = []
    for line_number, row in enumerate(rows, start=2):
        try:
            x, y, name = (row[index or 0].strip() if any(row) else "" for index in column_indices)
            if name:
                points.append((float(x.replace(",", ".")), float(y.replace(",", ".")), name))
        except (ValueError, IndexError):
            raise ValueError(
                f"line {line_number} has the values {row}, expected numeric x and y, and a class"
            ) from None
    return points
