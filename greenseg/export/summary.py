"""The summary CSV of an output directory, with a row for each input and each of its regions."""

import csv
import io
import json
from collections.abc import Mapping
from typing import Any

from greenseg.export.csv_escaping import escape_csv_formula
from greenseg.export.output_directory import SUMMARY_STEM, OutputDirectory
from greenseg.export.record import InputRecord
from greenseg.io.input_spec import InputSpec

#: The formatted cells by column, as the manifest stores them.
SummaryRow = dict[str, Any]
_COLUMNS = (
    *("input", "plane", "results", "model", "count", "median_area_px"),
    *("pixel_size_um", "pixel_size_source", "seconds", "error", "warnings"),
    *("channel", "channel_name", "scene", "t", "z"),
    *("region", "region_class", "tissue_area_mm2", "nuclei_per_mm2", "median_area_um2"),
    *("positive_percent", "h_score", "positive_thresholds", "class_counts"),
    *("plate", "well", "field", "time", "positive_count", "median_volume_px", "median_volume_um3"),
)
# Each of these statistics has a column for each class, whose name begins with the prefix.
_CLASS_COLUMN_PREFIXES = {"class_counts": "count", "class_per_mm2": "per_mm2"}


def update_summary(
    directory: OutputDirectory, records: Mapping[InputSpec, InputRecord], create: bool
) -> list[SummaryRow]:
    """Adds or replaces the rows of `records`, and returns the rows of all inputs.

    Without `create`, only an existing summary is updated.
    """
    if not create and not directory.read_manifest(SUMMARY_STEM):
        return []
    with directory.acquire_lock():
        entry = directory.get_current_entry(SUMMARY_STEM)
        if not (entry or create):
            return []
        rows = entry.get("rows", {})
        for spec, record in records.items():
            if "error" in rows.get(spec.file_id, ()) and spec.plane is not None:
                del rows[spec.file_id]  # that error only asked for a plane to be selected
            values = record.to_dict()
            region_rows = [
                _format_row(values | {"seconds": None} | region) for region in record.regions or ()
            ]
            rows[spec.id] = _format_row(values) | {"regions": region_rows}

        flat_rows = [item for row in rows.values() for item in (row, *row.get("regions", ()))]
        columns = dict.fromkeys([*_COLUMNS, *(name for row in flat_rows for name in row)])
        columns.pop("regions", None)
        writer = csv.DictWriter(text := io.StringIO(), list(columns), extrasaction="ignore")
        writer.writeheader()
        writer.writerows(flat_rows)
        with directory.open_run_file(SUMMARY_STEM, ".csv", {"rows": rows}) as file:
            # Spreadsheets detect the encoding from the byte-order mark.
            file.write(text.getvalue().encode("utf-8-sig"))
        return list(rows.values())


def _format_row(values: Mapping[str, Any]) -> SummaryRow:
    row = {name: _format_cell(values[name]) for name in _COLUMNS if name in values}
    if grade_counts := values.get("positive_counts"):
        row["positive_count"] = _format_cell(sum(grade_counts[1:]))
    for key, prefix in _CLASS_COLUMN_PREFIXES.items():
        for class_name, value in values.get(key, {}).items():
            row[f"{prefix}_{class_name}"] = _format_cell(value)
    return row


def _format_cell(value: object) -> str:
    if isinstance(value, list):
        return "; ".join(map(_format_cell, value))
    if isinstance(value, dict):
        return json.dumps(value)
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else escape_csv_formula(str(value))
