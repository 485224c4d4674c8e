"""The CSV of every object of every input, which is concatenated from one file for each input."""

import csv
import io
import shutil
from collections.abc import Mapping
from pathlib import Path

from greenseg.export.output_directory import TABLE_STEM, OutputDirectory
from greenseg.export.record import InputRecord
from greenseg.io.input_spec import InputSpec


def update_table(directory: OutputDirectory, records: Mapping[InputSpec, InputRecord]) -> Path:
    """Adds or replaces the rows of `records`. A column that an input lacks is empty in its rows."""
    with directory.acquire_lock():
        part_names = dict.fromkeys(directory.get_current_entry(TABLE_STEM).get("parts", ()))
        for spec, record in records.items():
            path = directory.get_table_rows_path(spec)
            part_names[path.name] = None
            if record.error is not None:
                path.unlink(missing_ok=True)
        rows_directory = directory.manifest_directory / "rows"
        paths = [path for name in part_names if (path := rows_directory / name).exists()]
        headers = [*map(_read_header, paths)]
        columns = tuple(dict.fromkeys(name for header in dict.fromkeys(headers) for name in header))
        entry = {"parts": [path.name for path in paths]}
        with directory.open_run_file(TABLE_STEM, ".csv", entry) as file:
            text = io.TextIOWrapper(file, "utf-8", newline="", write_through=True)
            writer = csv.DictWriter(text, columns or ("input",), lineterminator="\n")
            writer.writeheader()
            for path, header in zip(paths, headers, strict=True):
                with path.open(encoding="utf-8", newline="") as part:
                    if header == columns:
                        next(csv.reader(iter(part.readline, "")))  # skips the header
                        shutil.copyfileobj(part, text)
                    else:
                        writer.writerows(csv.DictReader(part))
            text.detach()
        return directory.get_run_file_path(TABLE_STEM)


def _read_header(path: Path) -> tuple[str, ...]:
    with path.open(encoding="utf-8", newline="") as file:
        return tuple(next(csv.reader(file), ()))
