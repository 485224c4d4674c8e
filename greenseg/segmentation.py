"""The result of segmenting one image in memory."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from greenseg import _core
from greenseg.columns import PixelSizes
from greenseg.modality import MODALITIES
from greenseg.options import SegmentOptions
from greenseg.outlines import Outlines
from greenseg.result_schema import Table
from greenseg.results import Result


class Segmentation(Result):
    """The result of `Model.segment`. It can be pickled.

    An object has the same id in `labels`, `measurements` and `outlines`. Ids start at 1.

    Attributes:
        labels: The ids as a height x width array, with 0 for the background.
        values: The core's measurements, with a row for each id and the columns of `schema`.
    """

    def __init__(self, result: _core.Result, model: _core.Model, options: SegmentOptions) -> None:
        self._initialize_totals(result, model, options)
        self.modality = MODALITIES[model.modality]
        self.regions = options.get_regions()
        self.labels = result.labels
        self.values = result.values
        #: The scans of one ultrasound frame may differ in pixel size, so it can vary by row.
        self.row_pixel_sizes_um: PixelSizes = options.pixel_size_um
        self.foreground_logits = result.foreground
        self._foreground_transform = result.foreground_transform
        self._cell_masks = result.cell_masks

    def __repr__(self) -> str:
        height, width = self.labels.shape
        return f"<Segmentation of {self.count} objects in {width} x {height} pixels>"

    @cached_property
    def measurements(self) -> Table:
        """A structured array with a row for each object. Unknown physical sizes are NaN."""
        return self.schema.make_table(self.values, self.row_pixel_sizes_um)

    @cached_property
    def outlines(self) -> Outlines:
        """The contours of each object, along pixel edges."""
        return Outlines.from_labels(self.labels)

    @cached_property
    def cell_labels(self) -> NDArray[np.uint32] | None:
        """The labels of each nucleus together with its ring. None without a ring."""
        return None if self._cell_masks is None else self._cell_masks.rasterize()

    @cached_property
    def cell_outlines(self) -> Outlines | None:
        return None if self.cell_labels is None else Outlines.from_labels(self.cell_labels)

    @cached_property
    def probability(self) -> NDArray[np.float32]:
        """Each pixel's foreground probability, before instances are decoded and scored."""
        from PIL import Image

        if self.foreground_logits.size == 0:  # the decoder produces no probabilities
            return (self.labels > 0).astype(np.float32)
        probability = 1 / (1 + np.exp(self.foreground_logits / np.float32(-_core.LOGIT_SCALE)))
        left, top, step_x, step_y = self._foreground_transform
        matrix = (1 / step_x, 0, -left / step_x, 0, 1 / step_y, -top / step_y)
        resampled = Image.fromarray(probability).transform(
            self.labels.shape[::-1], Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
        )
        return np.array(resampled)
