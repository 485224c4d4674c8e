"""The exporters that list objects: CSV, GeoJSON and ImageJ ROIs."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import IO, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from greenseg import _core
from greenseg.export.csv_escaping import format_csv_cell
from greenseg.export.exporter import Exporter, SegmentedInput
from greenseg.export.metadata import ExportMetadata
from greenseg.export.record import InputRecord
from greenseg.outlines import Outlines
from greenseg.results import ObjectBatch

_DECIMAL_COUNT = 4
_FEATURE_PREFIX = ',\n{"type":"Feature","geometry":{"type":"Polygon","coordinates":'
_NUCLEUS_PREFIX = '},"nucleusGeometry":{"type":"Polygon","coordinates":'
# The segment types in the path of an ImageJ composite ROI.
_MOVE_TO = 0
_LINE_TO = 1
_CLOSE_PATH = 4


class _Cell(NamedTuple):
    """One cell of every row. See `_core.format_rows` for the formats."""

    prefix: str
    format: int | list[str]
    values: NDArray | None


def _iter_cells(
    batch: ObjectBatch, quote_text: Callable[[str], str]
) -> Iterator[tuple[str, _Cell]]:
    """Yields each column's name, and its cell without a prefix."""
    table = batch.measurements
    categories = batch.schema.categories
    yield "id", _Cell("", 0, table["id"])
    for column in batch.schema.table_columns:
        values = table[column.name]
        if column.name in categories:
            texts, indices = np.unique(values, return_inverse=True)
            yield column.name, _Cell("", [*map(quote_text, texts.tolist())] or 0, indices)
        elif column.is_integer:
            yield column.name, _Cell("", 0, values)
        elif column.source.channel is not None:  # an intensity may have any order of magnitude
            yield column.name, _Cell("", _core.SIGNIFICANT_DIGITS_FORMAT, values)
        else:
            yield column.name, _Cell("", _DECIMAL_COUNT, values)


def _format_rows(
    cells: Sequence[_Cell], suffix: str, outlines: Sequence[Outlines] = (), skip_nan: bool = False
) -> bytes:
    values = np.column_stack([cell.values for cell in cells if cell.values is not None])
    return _core.format_rows(
        [(cell.prefix, cell.format) for cell in cells],
        suffix,
        values.astype(float, copy=False),
        [item.get_arrays() for item in outlines],
        skip_nan,
    )


class CsvExporter(Exporter):
    name = "csv"
    suffix: ClassVar[str | None] = ".csv"

    def __init__(self, file: IO[bytes], metadata: ExportMetadata) -> None:
        super().__init__(file, metadata)
        self._leading_columns: dict[str, str | int] = {}
        self._trailing_columns = dict(metadata.plane_coordinates + metadata.plate_position)

    def add_objects(self, batch: ObjectBatch) -> None:
        cells = dict(_iter_cells(batch, format_csv_cell))
        if self.file.tell() == 0:
            header = [*self._leading_columns, *cells, *self._trailing_columns]
            self.file.write(",".join(map(format_csv_cell, header)).encode() + b"\n")
        prefix = "".join(f"{format_csv_cell(str(v))}," for v in self._leading_columns.values())
        suffix = "".join(f",{format_csv_cell(str(v))}" for v in self._trailing_columns.values())
        row = [cell._replace(prefix=prefix if key == "id" else ",") for key, cell in cells.items()]
        self.file.write(_format_rows(row, suffix + "\n"))


class TableRowsExporter(CsvExporter):
    """Writes an input's part of the run's table. Each row begins with the input's identity."""

    name = "table"
    suffix = None

    def __init__(self, file: IO[bytes], metadata: ExportMetadata) -> None:
        super().__init__(file, metadata)
        self._leading_columns = dict(
            metadata.input_columns + metadata.plate_position + metadata.plane_coordinates
        )
        self._trailing_columns = {}


class GeoJsonExporter(Exporter):
    """Writes QuPath detections or, with a ring, QuPath cells.

    QuPath keeps a feature's id only if it is a UUID, so the object id is written as a measurement.
    """

    name = "geojson"
    suffix = ".geojson"
    supports_3d = False

    def __init__(self, file: IO[bytes], metadata: ExportMetadata) -> None:
        super().__init__(file, metadata)
        self._has_features = False
        self._plane_member = ""
        if metadata.plane_coordinates:
            plane = {"c": -1, "z": 0, "t": 0} | dict(metadata.plane_coordinates)
            self._plane_member = f',"plane":{json.dumps(plane, separators=(",", ":"))}'
        generator = json.dumps(metadata.generator_tag)
        file.write(f'{{"type":"FeatureCollection","generator":{generator},"features":['.encode())

    def add_objects(self, batch: ObjectBatch) -> None:
        table = batch.measurements
        if len(table) == 0:
            return
        assert batch.outlines is not None
        schema = batch.schema
        row = [_Cell(_FEATURE_PREFIX, _core.OUTLINE_FORMAT, None)]
        outlines = [batch.outlines]
        object_type = "detection"
        if batch.cell_outlines:
            row.append(_Cell(self._plane_member + _NUCLEUS_PREFIX, _core.OUTLINE_FORMAT, None))
            outlines.insert(0, batch.cell_outlines)
            object_type = "cell"
        properties = f'{self._plane_member}}},"properties":{{"objectType":"{object_type}"'
        classifications = [
            f',"classification":{{"name":{json.dumps(name)},"color":{list(color)}}}'
            for name, color in schema.group_colors.items()
        ]
        row.append(_Cell(properties, classifications or [""], schema.compute_group_indices(table)))
        cells = dict(_iter_cells(batch, json.dumps))
        if schema.region_names:
            row.append(cells["region"]._replace(prefix=',"region":'))
        for name, cell in cells.items():
            if name not in schema.categories:
                separator = ',"measurements":{' if name == "id" else ","
                row.append(cell._replace(prefix=f"{separator}{json.dumps(name)}:"))
        text = _format_rows(row, "}}}", outlines, skip_nan=True)
        self.file.write(text if self._has_features else text.removeprefix(b","))
        self._has_features = True

    def finish(self, segmented: SegmentedInput, record: InputRecord) -> None:
        self.file.write(b"\n]}\n")


class ImageJExporter(Exporter):
    """Writes a zip of polygon ROIs, each named by its id. An object with holes is a composite."""

    name = "imagej"
    suffix = ".rois.zip"
    supports_3d = False

    def __init__(self, file: IO[bytes], metadata: ExportMetadata) -> None:
        from zipfile import ZipFile

        super().__init__(file, metadata)
        self._zip_file = ZipFile(file, "w")
        self._zip_file.comment = metadata.generator_tag.encode()
        # ImageJ counts from 1. In a stack with one axis it reads only the slice number.
        coordinates = metadata.plane_coordinates
        self._position = {f"{axis}_position": index + 1 for axis, index in coordinates}
        if len(coordinates) == metadata.channel_count == 1:
            self._position = {"position": coordinates[0][1] + 1}

    def add_objects(self, batch: ObjectBatch) -> None:
        from zipfile import ZipInfo

        from roifile import ROI_TYPE, ImagejRoi

        assert batch.outlines is not None
        table = batch.measurements
        colors = [bytes([255, *color]) for color in batch.schema.group_colors.values()]
        group_indices = batch.schema.compute_group_indices(table).tolist()
        objects = groupby(batch.outlines.iter_contours(), lambda item: item[0])
        for object_id, group_index, (_, items) in zip(
            table["id"].tolist(), group_indices, objects, strict=True
        ):
            contours = [contour for _, contour in items]
            roi = ImagejRoi.frompoints(contours[0], name=str(object_id))
            roi.roitype = ROI_TYPE.POLYGON
            roi.right -= 1
            roi.bottom -= 1
            if len(contours) > 1:
                path = np.hstack([*map(_make_closed_path, contours)]).astype(np.float32)
                bounds = {side: getattr(roi, side) for side in ("left", "top", "right", "bottom")}
                roi = ImagejRoi(
                    roitype=ROI_TYPE.RECT,
                    name=roi.name,
                    multi_coordinates=path,
                    shape_roi_size=len(path),
                    **bounds,
                )
            stroke_color = colors[group_index] if colors else bytes(4)
            vars(roi).update(self._position, stroke_color=stroke_color)
            self._zip_file.writestr(ZipInfo(f"{object_id}.roi"), roi.tobytes())

    def close(self) -> None:
        self._zip_file.close()


def _make_closed_path(contour: NDArray) -> NDArray:
    segments = np.column_stack([[_MOVE_TO] + [_LINE_TO] * (len(contour) - 1), contour])
    return np.append(segments, _CLOSE_PATH)
