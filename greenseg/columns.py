"""The columns of a measurement table. Each declares its unit, from which all conversions derive."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from greenseg._core import Column, Unit
from greenseg.channels import get_unambiguous_name

#: One size for all rows, a size for each row, or None if it is unknown.
PixelSizes = float | NDArray[np.float64] | None
_UM_PER_UNIT = {"um": 1, "mm": 1000}
# The exponents of the pixel size and of the z step in each unit.
_EXPONENTS = {
    Unit.X_PX: (1, 0),
    Unit.Y_PX: (1, 0),
    Unit.Z_PX: (0, 1),
    Unit.LENGTH_PX: (1, 0),
    Unit.AREA_PX: (2, 0),
    Unit.VOLUME_PX: (2, 1),
}


class TableColumn(NamedTuple):
    """A column that users see. Several may derive from one of the core's columns."""

    name: str
    source: Column
    source_index: int
    length_unit: str | None = None  # "um" or "mm" if it is converted from pixels
    exponents: tuple[int, int] = (0, 0)  # of the pixel size and the z step in that conversion

    @property
    def is_integer(self) -> bool:
        is_pixel_count = self.source.unit in (Unit.AREA_PX, Unit.VOLUME_PX)
        return self.source.unit == Unit.INTEGER or (is_pixel_count and not self.length_unit)

    def extract_values(
        self, values: NDArray[np.float64], pixel_size_um: PixelSizes, z_step_um: float | None
    ) -> NDArray[np.float64]:
        """Returns this column from the core's rows. A physical value is NaN without its size."""
        column = values[:, self.source_index]
        if self.length_unit is None:
            return column
        um_per_unit = _UM_PER_UNIT[self.length_unit]
        pixel_size = (math.nan if pixel_size_um is None else pixel_size_um) / um_per_unit
        z_step = (math.nan if z_step_um is None else z_step_um) / um_per_unit
        xy_exponent, z_exponent = self.exponents
        return column * (pixel_size**xy_exponent * z_step**z_exponent)


def make_table_columns(
    columns: Sequence[Column], channel_names: Sequence[str], length_unit: str
) -> tuple[TableColumn, ...]:
    """Returns the columns in their documented order.

    The core's columns before the confidence come first, under the core's names. The physical
    columns follow, then the confidence and the border flag, and last all columns that remain, with
    their channels' names in place of the indices.
    """

    def make_table_column(index: int) -> TableColumn:
        column = columns[index]
        if column.channel is not None and (
            channel_name := get_unambiguous_name(column.channel, channel_names)
        ):
            return TableColumn(f"{column.quantity}_{channel_name}", column, index)
        return TableColumn(column.name, column, index)

    confidence_index = [column.name for column in columns].index("confidence")
    table_columns = [
        TableColumn(column.name, column, index)
        for index, column in enumerate(columns[:confidence_index])
    ]
    for index, column in enumerate(columns):
        if column.unit in _EXPONENTS and not column.pixels_only:
            exponents = _EXPONENTS[column.unit]
            exponent = sum(exponents)
            name = f"{column.quantity}_{length_unit}{exponent if exponent > 1 else ''}"
            table_columns.append(TableColumn(name, column, index, length_unit, exponents))
    table_columns += map(
        make_table_column, (confidence_index, confidence_index + 1, *range(len(columns)))
    )
    return tuple({column.name: column for column in table_columns}.values())


def upsample_values(
    values: NDArray[np.float64], columns: Sequence[Column], factor: int
) -> NDArray[np.float64]:
    """Converts rows that were measured at a downsample of `factor` to full-resolution pixels."""
    return values * [factor ** _EXPONENTS.get(column.unit, (0, 0))[0] for column in columns]


def translate_values(
    values: NDArray[np.float64], columns: Sequence[Column], x: float, y: float
) -> NDArray[np.float64]:
    """Adds an offset in pixels to every coordinate column."""
    offsets = {Unit.X_PX: x, Unit.Y_PX: y}
    return values + np.array([offsets.get(column.unit, 0) for column in columns])
