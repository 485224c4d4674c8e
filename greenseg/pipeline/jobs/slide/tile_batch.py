"""The stitched objects of one tile, in the form that the exporters take."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from greenseg import _core
from greenseg.box import Box
from greenseg.columns import upsample_values
from greenseg.outlines import Outlines
from greenseg.pipeline.jobs.slide.plan import SlidePlan
from greenseg.pipeline.jobs.slide.tile_task import TileObjects
from greenseg.result_schema import ResultSchema, Table


class TileBatch:
    """An `ObjectBatch` at the slide's full resolution. Its ids start at `first_id`."""

    def __init__(
        self, plan: SlidePlan, schema: ResultSchema, objects: TileObjects, first_id: int
    ) -> None:
        self._plan = plan
        self._objects = objects
        self.schema = schema
        self.first_id = first_id

    @cached_property
    def measurements(self) -> Table:
        plan = self._plan
        values = upsample_values(self._objects.values, self.schema.columns, plan.downsample)
        pixel_size_um = plan.tile_options.pixel_size_um
        return self.schema.make_table(values, pixel_size_um, first_id=self.first_id)

    @cached_property
    def outlines(self) -> Outlines:
        return self._upsample_outlines(self._objects.outlines)

    @cached_property
    def cell_outlines(self) -> Outlines | None:
        outlines = self._objects.cell_outlines
        return None if outlines is None else self._upsample_outlines(outlines)

    def rasterize_objects(
        self, labels: NDArray[np.uint32], box: Box, first_id: int, cells: bool = False
    ) -> None:
        """Writes ids from `first_id` to the zero pixels of `labels`, which covers `box`."""
        outlines = self.cell_outlines if cells else self.outlines
        assert outlines is not None  # JobConfig.validate_options requires a ring for cells
        ids, starts, vertices = outlines.get_arrays()
        _core.fill_contours(labels, ids + np.uint32(first_id - 1), starts, vertices - box[:2])

    def _upsample_outlines(self, outlines: Outlines) -> Outlines:
        return replace(outlines, vertices=outlines.vertices * np.int32(self._plan.downsample))
