"""The exporters that need the complete result: label images, overlays, densities and reports."""

from greenseg.export.exporter import Exporter, SegmentedInput
from greenseg.export.image_writers import write_jpeg
from greenseg.export.record import InputRecord


class LabelsExporter(Exporter):
    name = "labels"
    suffix = ".labels.tif"

    def finish(self, segmented: SegmentedInput, record: InputRecord) -> None:
        segmented.write_labels(self.file, cells=False)


class CellLabelsExporter(Exporter):
    name = "cells"
    suffix = ".cells.tif"
    needs_ring = True

    def finish(self, segmented: SegmentedInput, record: InputRecord) -> None:
        segmented.write_labels(self.file, cells=True)


class OverlayExporter(Exporter):
    name = "overlay"
    suffix = ".overlay.jpg"

    def finish(self, segmented: SegmentedInput, record: InputRecord) -> None:
        write_jpeg(self.file, segmented.render_overlay(), self.metadata)


class DensityExporter(Exporter):
    name = "density"
    suffix = ".density.csv"
    supports_3d = False

    def finish(self, segmented: SegmentedInput, record: InputRecord) -> None:
        if (grid := segmented.compute_density_grid()) is None:
            raise ValueError(
                f"the export 'density' counts nuclei, but the model {record.model} finds none"
            )
        grid.write_csv(self.file)


class ReportExporter(Exporter):
    name = "report"
    suffix = ".html"

    def finish(self, segmented: SegmentedInput, record: InputRecord) -> None:
        # The import is deferred, because the default exports of an image do not need it.
        from greenseg.export.report import render_density_report, render_overlay_report

        title = self.metadata.title
        if images := segmented.make_report_images():
            self.file.write(render_density_report(title, record, images))
        else:
            self.file.write(render_overlay_report(title, record, segmented.render_overlay()))
