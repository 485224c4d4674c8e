"""An HTML page with a map of each plate, and a list of its flagged fields."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from greenseg.export import page
from greenseg.export.density import compute_heat_colors
from greenseg.export.page import Html, make_tag
from greenseg.export.summary import SummaryRow

RowsByWell = dict[str, list[SummaryRow]]
_FLAG_BY_WARNING = {"out of focus": "blurred"}
_PLATE_SHAPES = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48))
_LETTERS = [chr(ord("A") + index) for index in range(26)]
_ROW_NAMES = [*_LETTERS, *(f"A{letter}" for letter in _LETTERS)]


def render_plate_page(rows: list[SummaryRow]) -> bytes:
    plates: dict[str, RowsByWell] = {}
    for row in rows:
        if row.get("well"):
            plates.setdefault(row["plate"], {}).setdefault(row["well"], []).append(row)
    return page.render_document(
        "Plates" if len(plates) > 1 else "Plate",
        *(part for name, wells in plates.items() for part in _render_plate(name, wells)),
    )


def _get_flags(row: SummaryRow) -> list[str]:
    if row.get("error"):
        return ["failed"]
    flags = [_FLAG_BY_WARNING.get(text, text) for text in row["warnings"].split("; ") if text]
    return ["empty", *flags] if row["count"] == "0" else flags


def _sum_column(rows: list[SummaryRow], column: str) -> float:
    return sum(float(row.get(column) or 0) for row in rows)


def _compute_mean_count(rows: list[SummaryRow]) -> float:
    return _sum_column(rows, "count") / (sum(not row.get("error") for row in rows) or np.nan)


def _compute_positive_percent(rows: list[SummaryRow]) -> float:
    return 100 * _sum_column(rows, "positive_count") / (_sum_column(rows, "count") or np.nan)


def _render_plate(name: str, wells: RowsByWell) -> Iterator[Html]:
    rows = [row for well_rows in wells.values() for row in well_rows]
    flagged_rows = [row for row in rows if _get_flags(row)]
    yield make_tag("h2", name)
    yield make_tag(
        "p", f"{len(wells)} wells and {len(rows)} fields, of which {len(flagged_rows)} are flagged."
    )
    yield make_tag("h3", "Nuclei a field")
    yield _render_well_map(wells, _compute_mean_count, None)
    if any("positive_count" in row for row in rows):
        yield make_tag("h3", "Positive, %")
        yield _render_well_map(wells, _compute_positive_percent, 100)
    if flagged_rows:
        yield make_tag("h3", "Flagged fields, whose wells are marked with !")
        table_rows = (
            (
                *(row.get(column, "") for column in ("well", "field", "time")),
                ", ".join(_get_flags(row)),
                row.get("error") or row["results"],
            )
            for row in flagged_rows
        )
        yield page.make_table(("Well", "Field", "Time", "Flags", "Results"), table_rows)


def _render_well_map(
    wells: RowsByWell,
    compute_value: Callable[[list[SummaryRow]], float],
    color_scale_max: float | None,
) -> Html:
    values = {well: compute_value(rows) for well, rows in wells.items()}
    max_value = color_scale_max or max([1, *(value for value in values.values() if value > 0)])

    def render_cell(well: str) -> Html:
        if well not in wells:
            return make_tag("td")
        text = ""
        color = np.full(3, 220)
        if not np.isnan(values[well]):
            text = f"{values[well]:.0f}"
            color = compute_heat_colors(np.array(values[well] / max_value)) // 2 + 128
        if flags := dict.fromkeys(flag for row in wells[well] for flag in _get_flags(row)):
            text += " !"
        style = f"background:rgb{tuple(color.tolist())}"
        return make_tag("td", text, title=", ".join([well, *flags]), style=style)

    matches = [match for well in wells if (match := re.fullmatch(r"(A?[A-Z])([0-4]\d)", well))]
    if len(matches) < len(wells):
        rows = (make_tag("tr", make_tag("th", well), render_cell(well)) for well in wells)
        return make_tag("table", *rows)
    row_count = max(_ROW_NAMES.index(match[1]) for match in matches) + 1
    column_count = max(int(match[2]) for match in matches)
    row_count, column_count = next(
        (shape for shape in _PLATE_SHAPES if shape[0] >= row_count and shape[1] >= column_count),
        (row_count, column_count),
    )
    columns = range(0 if any(well.endswith("00") for well in wells) else 1, column_count + 1)
    header = make_tag("tr", make_tag("th"), *(make_tag("th", column) for column in columns))
    rows = (
        make_tag("tr", make_tag("th", row), *(render_cell(f"{row}{col:02d}") for col in columns))
        for row in _ROW_NAMES[:row_count]
    )
    return make_tag("table", header, *rows)
