"""The result of segmenting a z-stack."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from greenseg import _core
from greenseg.options import SegmentOptions
from greenseg.result_schema import Table
from greenseg.results import Result, replace_nan


class StackRasterizer:
    """Rasterizes the core's linked objects one plane at a time, which also measures them."""

    def __init__(
        self, stack: _core.Stack, read_plane: Callable[[int], NDArray], plane_count: int
    ) -> None:
        self.stack = stack
        self._read_plane = read_plane
        self._plane_count = plane_count
        self._next_z = 0

    def iter_planes(self) -> Iterator[tuple[NDArray, NDArray[np.uint32]]]:
        for z in range(self._plane_count):
            if self._next_z > z:  # another iteration has advanced the core in the meantime
                self.stack.rewind()
                self._next_z = 0
            while self._next_z <= z:
                pixels, labels = self._rasterize_next_plane()
            yield pixels, labels

    def compute_result(self) -> _core.Result:
        while self._next_z < self._plane_count:
            self._rasterize_next_plane()
        return self.stack.get_result()

    def _rasterize_next_plane(self) -> tuple[NDArray, NDArray[np.uint32]]:
        pixels = self._read_plane(self._next_z)
        labels = self.stack.rasterize_plane(pixels)
        self._next_z += 1
        return pixels, labels


class Solids(Result):
    """The result of `Model.segment_stack`. A nucleus has one id in all planes, starting at 1.

    The planes are read a second time when the labels or any measurement are first accessed.
    Pickling keeps the labels and the measurements, but not the pixels.

    Attributes:
        shape: The depth, height and width.
        pixel_size_um, z_step_um: The values that were given.
    """

    outlines = cell_outlines = None

    def __init__(
        self,
        rasterizer: StackRasterizer,
        shape: tuple[int, int, int],
        model: _core.Model,
        options: SegmentOptions,
    ) -> None:
        self.shape = shape
        self.pixel_size_um = options.pixel_size_um
        self.z_step_um = options.z_step_um
        self.rasterizer: StackRasterizer | None = rasterizer
        self._pending = rasterizer, model, options

    def __repr__(self) -> str:
        return f"<Solids in {' x '.join(map(str, self.shape[::-1]))} voxels>"

    def __getattr__(self, name: str) -> Any:
        """Initializes the attributes of Result on first access, as they need a pass over planes."""
        if name.startswith("_") or "_pending" not in vars(self):
            raise AttributeError(f"'Solids' object has no attribute {name!r}")
        self._measure_objects()
        return getattr(self, name)

    def __getstate__(self) -> dict[str, Any]:
        labels = self.labels
        if "_pending" in vars(self):
            self._measure_objects()
        return vars(self) | {"labels": labels, "rasterizer": None}

    def _measure_objects(self) -> None:
        rasterizer, model, options = self._pending
        result = rasterizer.compute_result()
        self._initialize_totals(result, model, options)
        self.values = result.values
        del self._pending

    def planes(self) -> Iterator[tuple[NDArray, NDArray[np.uint32]]]:
        """Yields each plane's pixels and labels, for a stack that is too large for `labels`."""
        if self.rasterizer is None:
            raise ValueError("planes() needs the stack's pixels, which pickling drops; use labels")
        return self.rasterizer.iter_planes()

    @cached_property
    def labels(self) -> NDArray[np.uint32]:
        """The ids as a depth x height x width array, with 0 for the background."""
        labels = np.empty(self.shape, np.uint32)
        for z, (_, plane_labels) in enumerate(self.planes()):
            labels[z] = plane_labels
        return labels

    @cached_property
    def measurements(self) -> Table:
        """A structured array with a row for each nucleus. Unknown physical sizes are NaN."""
        return self.schema.make_table(self.values, self.pixel_size_um, self.z_step_um)

    def _summarize_size(self, median_pixel_count: float) -> dict[str, float | None]:
        pixel_size_um = self.pixel_size_um or math.nan
        z_step_um = self.z_step_um or math.nan
        volume_um3 = median_pixel_count * pixel_size_um * pixel_size_um * z_step_um
        return {
            "median_area_px": None,
            "median_area_um2": None,
            "median_volume_px": replace_nan(median_pixel_count),
            "median_volume_um3": replace_nan(volume_um3),
        }
