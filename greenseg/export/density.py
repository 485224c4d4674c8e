"""Nucleus counts and densities on a grid of squares."""

from typing import IO

import numpy as np
from numpy.typing import NDArray

from greenseg import _core
from greenseg.box import Box
from greenseg.export.csv_escaping import format_csv_cell
from greenseg.result_schema import ResultSchema, Table

_SQUARE_SIDES_UM = (50, 100, 200, 500, 1000, 2000, 5000)
_MAX_SQUARES_PER_SIDE = 150
_COLOR_SCALE_MAX_PER_MM2 = 10_000  # about the density of a lymph node
_COLOR_STOPS = np.array([[0, 70, 255], [0, 210, 210], [0, 220, 60], [255, 230, 0], [255, 40, 0]])


def compute_heat_colors(fractions: NDArray) -> NDArray[np.uint8]:
    """Maps fractions of the color scale, from 0 to 1, to RGB."""
    positions = np.linspace(0, 1, len(_COLOR_STOPS))
    channels = [np.interp(fractions, positions, stops) for stops in _COLOR_STOPS.T]
    return np.stack(channels, axis=-1).astype(np.uint8)


class DensityGrid:
    """Accumulates objects by square. The color scale is fixed, so a very low count is visible.

    Without `pixel_size_um`, the square size and the color scale use `nominal_pixel_size_um`, and
    densities are per megapixel.
    """

    def __init__(
        self,
        extent: Box,
        pixel_size_um: float | None,
        nominal_pixel_size_um: float,
        schema: ResultSchema,
    ) -> None:
        self.extent = extent
        self.pixel_size_um = pixel_size_um
        self.schema = schema
        size_um = pixel_size_um or nominal_pixel_size_um
        sides_px = [max(round(side_um / size_um), 1) for side_um in _SQUARE_SIDES_UM]
        min_side_px = -(-max(extent.width, extent.height) // _MAX_SQUARES_PER_SIDE)
        self.side_px = next((side for side in sides_px if side >= min_side_px), min_side_px)
        self.squares = extent.split_into_tiles(self.side_px)
        self.shape = -(-extent.height // self.side_px), -(-extent.width // self.side_px)
        if pixel_size_um:
            self.unit = "a square mm"
            self.color_scale_max: float = _COLOR_SCALE_MAX_PER_MM2
        else:
            self.unit = "a megapixel"
            self.color_scale_max = float(f"{_COLOR_SCALE_MAX_PER_MM2 * size_um**2:.2g}")
        group_count = max(len(schema.group_colors), 1)
        self._group_counts = np.zeros((len(self.squares), group_count), np.int64)
        self._confidence_sums = np.zeros(len(self.squares))
        #: For each square, the confidence, x and y of the nucleus with the lowest confidence.
        self.min_confidence_objects = np.full((len(self.squares), 3), np.inf)

    def add_objects(self, table: Table) -> None:
        rows = ((table["y_px"] - self.extent.y) // self.side_px).astype(np.intp)
        columns = ((table["x_px"] - self.extent.x) // self.side_px).astype(np.intp)
        indices = np.ravel_multi_index((rows, columns), self.shape, mode="clip")
        np.add.at(self._group_counts, (indices, self.schema.compute_group_indices(table)), 1)
        np.add.at(self._confidence_sums, indices, table["confidence"])
        np.minimum.at(self.min_confidence_objects[:, 0], indices, table["confidence"])
        is_minimum = table["confidence"] == self.min_confidence_objects[indices, 0]
        centroids = np.c_[table["x_px"], table["y_px"]]
        self.min_confidence_objects[indices[is_minimum], 1:] = centroids[is_minimum]

    @property
    def counts(self) -> NDArray[np.int64]:
        return self._group_counts.sum(axis=1)

    @property
    def mean_confidences(self) -> NDArray[np.float64]:
        return self._confidence_sums / np.where(self.counts > 0, self.counts, np.nan)

    @property
    def densities(self) -> NDArray[np.float64]:
        """The density over each square's full area, in `unit`."""
        areas_px = np.array([square.area for square in self.squares])
        return self.counts / (areas_px * (self.pixel_size_um or 1) ** 2 / 1e6)

    def write_csv(self, file: IO[bytes]) -> None:
        group_names = [format_csv_cell(f"count_{name}") for name in self.schema.group_colors]
        header = ["left_px", "top_px", "width_px", "height_px", "count", "nuclei_per_mm2"]
        header += ["mean_confidence", *group_names]
        densities_per_mm2 = self.densities * (1 if self.pixel_size_um else np.nan)
        columns: list = [self.squares, self.counts, densities_per_mm2, self.mean_confidences]
        values = np.column_stack([*columns, self._group_counts[:, : len(group_names)]])
        decimal_counts = [0, 0, 0, 0, 0, 1, 4, *[0] * len(group_names)]
        cells = [("," if index else "", count) for index, count in enumerate(decimal_counts)]
        file.write(",".join(header).encode() + b"\n")
        file.write(_core.format_rows(cells, "\n", values))
