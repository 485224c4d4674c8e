"""Parses the annotation formats of QuPath, ImageJ, Aperio and LabelMe."""

import gzip
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from greenseg.io.image_file import ImagePlane
from greenseg.io.scene import PlaneCoordinates

_APERIO_ELLIPSE_TYPE = "2"
_APERIO_AREA_TYPES = ("0", "1", "2", "5")
# Integer vertices put edges through pixel centers. With this offset, such a pixel is inside on the
# right and bottom edges, as in MoNuSeg's label images.
_APERIO_OFFSET_PX = np.array([1e-3, 3.7e-4])
_SPLINE_STEPS_PER_SEGMENT = 16


class Shape(NamedTuple):
    #: Closed contours of (x, y) from the image's top-left corner. A point or a line has none.
    contours: list[Any]
    names: tuple[str, ...] = ()  # The shape's name and its class names.
    #: The "z" and "t" indices, or the "slice" of a plain stack. Empty means every plane.
    plane: PlaneCoordinates = {}  # noqa: RUF012
    is_negative: bool = False  # The shape is subtracted from the other shapes.
    class_name: str = ""
    points: Sequence[Any] = ()  # The (x, y) coordinates of a point annotation.
    is_detection: bool = False  # QuPath stores the shape as a detection, not an annotation.

    def matches_name(self, pattern: str) -> bool:
        return any(re.match(pattern, name, re.I) for name in self.names)

    @property
    def is_ignored(self) -> bool:
        """QuPath's class `Ignore*` marks areas that are excluded from measurement."""
        return self.matches_name(r"\s*_*ignore(\b|_)")

    def is_on_plane(self, image: ImagePlane, plane_index: int) -> bool:
        if "slice" in self.plane:  # ImageJ counts each channel as a slice.
            header = image.header
            return (
                self.plane["slice"] // (1 if header.is_color else header.channel_count)
                == plane_index
            )
        if len(image.position) == 1:  # Programs differ on whether a stack's axis is z or t.
            return sum(self.plane.values()) == plane_index
        return all(image.coordinates.get(axis, 0) == index for axis, index in self.plane.items())


def parse_shapes(path: Path) -> list[Shape]:
    """Returns shapes whose contours and points are arrays. Raises ValueError if parsing fails."""
    try:
        return [
            shape._replace(
                contours=[
                    np.array(contour, float)[:, :2]
                    for contour in shape.contours
                    if len(contour) >= 3
                ],
                points=[np.array(point, float)[:2] for point in shape.points],
            )
            for shape in _parse_file(path)
        ]
    except (OSError, ImportError):
        raise
    except Exception as error:  # Parsers raise arbitrary exception types.
        raise ValueError(
            f"the outlines cannot be read ({type(error).__name__}: {error})"
        ) from error


def _parse_file(path: Path) -> Iterator[Shape]:
    suffix = path.suffix.lower()
    if suffix != ".zip":
        yield from _PARSERS.get(suffix, _parse_json)(path.read_bytes())
        return
    with ZipFile(path) as archive:
        # macOS adds a hidden metadata file for each member.
        members = [Path(name) for name in archive.namelist() if not re.search(r"(^|/)\.", name)]
        supported_members = [member for member in members if member.suffix.lower() in _PARSERS]
        if members and not supported_members:
            raise ValueError(
                f"none of the {len(members)} files in the zip archive is an ImageJ ROI or GeoJSON"
            )
        for member in supported_members:
            yield from _PARSERS[member.suffix.lower()](archive.read(member.as_posix()))


def _parse_json(content: bytes) -> Iterator[Shape]:
    document = json.loads(content)
    if isinstance(document, dict) and "shapes" in document:
        return map(_parse_labelme_shape, document["shapes"])
    features = document if isinstance(document, list) else document.get("features", [document])
    return map(_parse_qupath_feature, features)


def _parse_qupath_feature(feature: dict[str, Any]) -> Shape:
    geometry = feature.get("geometry", feature) or {}
    properties = feature.get("properties") or {}
    classification = properties.get("classification") or {}
    class_names = (
        (classification.get("name"), *classification.get("names", ()))
        if isinstance(classification, dict)
        else (classification,)
    )
    names = tuple(str(name) for name in (properties.get("name"), *class_names) if name)
    plane = {axis: (geometry.get("plane") or {}).get(axis, 0) for axis in "zt"}
    coordinates = geometry.get("coordinates")
    points = {"Point": [coordinates], "MultiPoint": coordinates}.get(geometry.get("type", ""))
    # A QuPath cell stores its nucleus in addition to the cell outline.
    return Shape(
        _extract_contours(feature.get("nucleusGeometry") or geometry),
        names,
        plane,
        class_name=str(class_names[0] or ": ".join(map(str, class_names[1:]))),
        points=points or (),
        is_detection=properties.get("objectType") in ("detection", "cell", "tile")
        or feature.get("id") in ("PathDetectionObject", "PathCellObject", "PathTileObject"),
    )


def _extract_contours(geometry: dict[str, Any]) -> list[Any]:
    geometry_type = geometry["type"] if geometry else None
    if geometry_type == "GeometryCollection":
        return [contour for child in geometry["geometries"] for contour in _extract_contours(child)]
    if geometry_type == "MultiPolygon":
        return [contour for polygon in geometry["coordinates"] for contour in polygon]
    return geometry["coordinates"] if geometry_type == "Polygon" else []


def _parse_labelme_shape(shape: dict[str, Any]) -> Shape:
    shape_type = shape.get("shape_type") or "polygon"
    points = np.array(shape["points"], float)
    if shape_type == "mask":
        raise ValueError("the LabelMe shape_type 'mask' is not supported; draw polygons instead")
    if shape_type == "rectangle":
        left, top = points.min(axis=0)
        right, bottom = points.max(axis=0)
        points = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    if shape_type == "circle":  # The points are the center and a point on the circumference.
        radius = np.hypot(*(points[1] - points[0]))
        points = _make_ellipse(points[0] + radius * np.array([[-1], [1]]))
    has_area = shape_type in ("polygon", "rectangle", "oriented_rectangle", "circle")
    label = str(shape.get("label"))
    return Shape(
        [points] if has_area else [],
        (label,),
        class_name=label,
        points=points.tolist() if shape_type == "point" else [],
    )


def _parse_imagej_roi(content: bytes) -> Iterator[Shape]:
    from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

    roi = ImagejRoi.frombytes(content)
    contours = []
    if roi.roitype == ROI_TYPE.OVAL:
        contours = [_make_ellipse(np.array([[roi.left, roi.top], [roi.right, roi.bottom]]))]
    elif roi.roitype in (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED):
        contours = list(roi.coordinates(multi=True))
        if roi.options & ROI_OPTIONS.SPLINE_FIT:
            contours = [*map(_interpolate_spline, contours)]
    position = {"z": roi.z_position, "t": roi.t_position}  # ImageJ's indices start at 1.
    position = position if any(position.values()) else {"slice": roi.position}
    plane = {axis: index - 1 for axis, index in position.items() if index}
    yield Shape(contours, (roi.name,), plane)


def _interpolate_spline(control_points: NDArray) -> NDArray:
    """Samples a closed spline. ImageJ spaces knots by the square root of the points' distance."""
    from scipy.interpolate import CubicSpline

    vertices = np.vstack([control_points, control_points[:1]]).astype(float)
    knots = np.append(0, np.cumsum(np.sqrt(np.hypot(*np.diff(vertices, axis=0).T)).clip(1e-3)))
    sample_count = _SPLINE_STEPS_PER_SEGMENT * len(control_points)
    parameters = np.linspace(0, knots[-1], sample_count, endpoint=False)
    return CubicSpline(knots, vertices, bc_type="periodic")(parameters)


def _parse_aperio_xml(content: bytes) -> Iterator[Shape]:
    root = ElementTree.fromstring(content)
    if root.tag != "Annotations":
        raise ValueError(f"the root element is <{root.tag}>, expected Aperio's <Annotations>")
    layer_by_region = {
        region: layer for layer in root.iter("Annotation") for region in layer.iter("Region")
    }
    for region in root.iter("Region"):
        region_type = region.get("Type", "0")
        elements = list(region.iter("Vertex"))
        if region_type not in _APERIO_AREA_TYPES or not elements:
            yield Shape([])
            continue
        coordinates = [
            [float(element.attrib[axis].replace(",", ".")) for axis in "XY"] for element in elements
        ]
        # In Aperio's coordinates, the center of the top-left pixel is (1, 1).
        vertices = np.array(coordinates) - 0.5 + _APERIO_OFFSET_PX
        yield Shape(
            [_make_ellipse(vertices) if region_type == _APERIO_ELLIPSE_TYPE else vertices],
            (region.get("Text", ""),),
            is_negative=region.get("NegativeROA") == "1",
            class_name=layer_by_region.get(region, region).get("Name", ""),
        )


def _make_ellipse(corners: NDArray) -> NDArray:
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return corners.mean(axis=0) + np.ptp(corners, axis=0) / 2 * circle


_PARSERS = {
    ".geojson": _parse_json,
    ".json": _parse_json,
    ".gz": lambda content: _parse_json(gzip.decompress(content)),
    ".roi": _parse_imagej_roi,
    ".xml": _parse_aperio_xml,
}
