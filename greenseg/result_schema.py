"""The structure of a result's table: its columns, their categories and the categories' colors."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from greenseg import _core
from greenseg.colors import CLASS_COLORS, GRADE_COLORS_BY_THRESHOLD_COUNT, OUTLINE_COLOR, Color
from greenseg.columns import PixelSizes, TableColumn, make_table_columns
from greenseg.modality import MODALITIES
from greenseg.options import SegmentOptions

Table = NDArray[np.void]


class ResultSchema(NamedTuple):
    columns: tuple[_core.Column, ...]  # the core's, in the order of a row's values
    length_unit: str = "um"
    class_names: tuple[str, ...] = ()
    thresholds: tuple[float, ...] = ()  # of the rule for positive nuclei
    region_names: tuple[str, ...] = ()
    region_class_names: tuple[str, ...] = ()
    channel_names: tuple[str, ...] = ()

    @classmethod
    def from_core(
        cls, result: _core.Result, model: _core.Model, options: SegmentOptions
    ) -> "ResultSchema":
        regions = options.get_regions()
        return cls(
            tuple(result.columns),
            MODALITIES[model.modality].length_unit,
            tuple(model.class_names) if options.classes else (),
            tuple(result.thresholds),
            regions.names if regions else (),
            regions.class_names if regions else (),
            tuple(options.channel_names),
        )

    @property
    def table_columns(self) -> tuple[TableColumn, ...]:
        """The columns of the table that follow `id`."""
        return _compute_layout(self)[0]

    @property
    def categories(self) -> dict[str, tuple[str, ...]]:
        """For each categorical column, the names that its values index."""
        categories = {"class": self.class_names, "region": self.region_names}
        return {column: names for column, names in categories.items() if names}

    @property
    def group_colors(self) -> dict[str, Color]:
        """The color of each combination of class and grade, named as in QuPath. It may be empty."""
        classes = dict(zip(self.class_names, CLASS_COLORS, strict=False))
        grades = GRADE_COLORS_BY_THRESHOLD_COUNT.get(len(self.thresholds), {})
        if classes and grades:
            return {f"{name}: {grade}": grades[grade] for name in classes for grade in grades}
        return classes or grades

    def make_table(
        self,
        values: NDArray[np.float64],
        pixel_size_um: PixelSizes,
        z_step_um: float | None = None,
        first_id: int = 1,
    ) -> Table:
        """Converts the core's rows to a structured array with ids, names and physical units."""
        table_columns, dtype = _compute_layout(self)
        table = np.empty(len(values), dtype)
        table["id"] = np.arange(first_id, first_id + len(values))
        categories = self.categories
        for column in table_columns:
            column_values = column.extract_values(values, pixel_size_um, z_step_um)
            if column.name in categories:
                table[column.name] = np.take(categories[column.name], column_values.astype(np.intp))
            else:
                table[column.name] = column_values
        return table

    def compute_group_indices(self, table: Table) -> NDArray[np.intp]:
        """Returns each row's index into `group_colors`."""
        indices = np.zeros(len(table), np.intp)
        for class_index, name in enumerate(self.class_names):
            indices[table["class"] == name] = class_index * (len(self.thresholds) + 1)
        return indices + table["positive"].astype(np.intp) if self.thresholds else indices

    def compute_outline_colors(self, table: Table) -> NDArray[np.uint8]:
        """Returns a color for each row, or a single color if all rows have the same group."""
        if not (colors := self.group_colors) or len(table) == 0:
            return np.array([OUTLINE_COLOR], np.uint8)
        return np.array([*colors.values()], np.uint8)[self.compute_group_indices(table)]

    def make_empty_statistics(self, has_tissue_area: bool) -> list[_core.RegionStatistics]:
        """Returns zero counts for the full image, and then for each region."""
        grade_counts = [0] * (len(self.thresholds) + 1) if self.thresholds else []
        state = 0, 0 if has_tissue_area else None, [0] * len(self.class_names), grade_counts, ()
        return [_core.RegionStatistics(state) for _ in range(1 + len(self.region_names))]


@lru_cache(maxsize=8)
def _compute_layout(schema: ResultSchema) -> tuple[tuple[TableColumn, ...], np.dtype]:
    """Returns the table's columns and dtype. The frames of a stream share one cache entry."""
    table_columns = make_table_columns(schema.columns, schema.channel_names, schema.length_unit)
    text_dtypes = {name: np.array(names).dtype for name, names in schema.categories.items()}
    fields = [(column.name, text_dtypes.get(column.name, "f8")) for column in table_columns]
    return table_columns, np.dtype([("id", "u4"), *fields])
