"""The exporters by name, and the options that select among them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from greenseg.export import image_exporters, object_exporters
from greenseg.export.exporter import Exporter

EXPORTERS: dict[str, type[Exporter]] = {
    exporter.name: exporter
    for exporter in (
        image_exporters.LabelsExporter,
        image_exporters.OverlayExporter,
        object_exporters.CsvExporter,
        object_exporters.GeoJsonExporter,
        object_exporters.ImageJExporter,
        image_exporters.CellLabelsExporter,
        image_exporters.ReportExporter,
        image_exporters.DensityExporter,
        object_exporters.TableRowsExporter,
    )
}
TABLE_EXPORT = object_exporters.TableRowsExporter.name
DEFAULT_OUTPUT_DIRECTORY = Path("greenseg-out")


@dataclass(frozen=True, eq=False)
class ExportOptions:
    """The files to write. None of these options changes a result."""

    output_directory: Path = DEFAULT_OUTPUT_DIRECTORY
    names: tuple[str, ...] | None = None  # None selects the defaults of each type of input
    adds_table_rows: bool = False  # the directory has a table, which every run must update

    @property
    def writes_table(self) -> bool:
        return self.adds_table_rows or TABLE_EXPORT in (self.names or ())

    def select_names(self, default_names: tuple[str, ...]) -> tuple[str, ...]:
        names = self.names or default_names
        return tuple(dict.fromkeys([*names, TABLE_EXPORT])) if self.writes_table else names


def parse_export_names(names: str | Iterable[str]) -> tuple[str, ...]:
    """Validates export names, which may be given as one comma-separated text."""
    items = names.split(",") if isinstance(names, str) else names
    unique_names = tuple(dict.fromkeys(name.strip().lower() for name in items))
    for name in unique_names:
        if name not in EXPORTERS:
            raise ValueError(f"got the export {name!r}, expected {', '.join(EXPORTERS)}")
    return unique_names


def get_suffixes() -> dict[str, str]:
    """Returns the file suffix of each export that has a file for each input."""
    return {name: exporter.suffix for name, exporter in EXPORTERS.items() if exporter.suffix}


def is_export_file(path: Path) -> bool:
    return path.name.lower().endswith(tuple(get_suffixes().values()))
