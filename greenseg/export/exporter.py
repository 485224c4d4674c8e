"""The interface between the exporters and the segmented inputs that they write."""

from typing import IO, TYPE_CHECKING, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from greenseg.export.metadata import ExportMetadata
from greenseg.export.record import InputRecord
from greenseg.results import ObjectBatch

if TYPE_CHECKING:
    from greenseg.export.density import DensityGrid
    from greenseg.export.report import ReportImages


class SegmentedInput(Protocol):
    """The raster outputs of an image, a slide or a stack, once all its objects are known."""

    def write_labels(self, file: IO[bytes], cells: bool) -> None:
        """Writes the label image as TIFF. With `cells`, each nucleus includes its ring."""

    def render_overlay(self) -> NDArray[np.uint8]:
        """Returns the RGB image of the export "overlay"."""

    def compute_density_grid(self) -> "DensityGrid | None":
        """Returns the nucleus densities, or None if a density is undefined for this input."""

    def make_report_images(self) -> "ReportImages | None":
        """Returns the report's density map and crops, or None to show the overlay instead."""


class Exporter:
    """Writes one export of one input. A subclass is listed in `registry.EXPORTERS`.

    The pipeline calls `add_objects` for each batch in order of id, then `finish`, and in any case
    `close`. A slide has a batch for each tile, so its objects are never all in memory.
    """

    name: ClassVar[str]
    suffix: ClassVar[str | None]  # None if the export has no file of its own for each input
    supports_3d: ClassVar[bool] = True
    needs_ring: ClassVar[bool] = False

    def __init__(self, file: IO[bytes], metadata: ExportMetadata) -> None:
        self.file = file
        self.metadata = metadata

    def add_objects(self, batch: ObjectBatch) -> None:
        pass

    def finish(self, segmented: SegmentedInput, record: InputRecord) -> None:
        pass

    def close(self) -> None:
        """Releases resources other than `file`, also after a failure."""
