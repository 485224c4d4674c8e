"""The job of an ultrasound frame whose file lists scan regions, each segmented separately."""

import copy
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from greenseg.box import Box
from greenseg.columns import translate_values
from greenseg.drawing import draw_outlines
from greenseg.options import SegmentOptions
from greenseg.pipeline.jobs.image_job import ImageJob
from greenseg.results import add_costs
from greenseg.segmentation import Segmentation


class ScanRegionJob(ImageJob):
    def segment_pixels(self, options: SegmentOptions) -> Segmentation:
        header = self.image.header
        if options.regions:
            raise ValueError(
                f"`region` is given, but the frame's metadata already defines "
                f"{len(header.scan_regions)} scan regions; run it without `region`"
            )
        model = self.config.model
        frame_box = header.levels[1]
        parts = []
        for box, metadata_size_um in header.scan_regions:
            pixel_size_um = options.pixel_size_um or model.accept_pixel_size(metadata_size_um)
            pixels = self.pixels[box.get_slices(frame_box)]
            parts.append((box, model.segment(pixels, pixel_size_um, options=options)))
        return _merge_segmentations(parts, frame_box, options.pixel_size_um)

    def render_overlay(self) -> NDArray[np.uint8]:
        """Renders the scan regions on black, because a patient's name may lie between them."""
        header = self.image.header
        modality = self.result.modality
        rgb = np.zeros((*self.result.labels.shape, 3), np.uint8)
        for box, _ in header.scan_regions:
            slices = box.get_slices(header.levels[1])
            pixels = modality.convert_pixels(self.pixels[slices], self.axes)
            rgb[slices] = modality.to_display_rgb(pixels, None)
        draw_outlines(rgb, self.result.labels, self.result)
        return rgb


def _merge_segmentations(
    parts: list[tuple[Box, Segmentation]], frame_box: Box, pixel_size_um: float | None
) -> Segmentation:
    """Combines the results of several boxes into one, in the frame's coordinates."""
    results = [result for _, result in parts]
    merged = copy.copy(results[0])
    merged.labels = np.zeros((frame_box.height, frame_box.width), np.uint32)
    merged.statistics = merged.schema.make_empty_statistics(has_tissue_area=False)
    for box, result in parts:
        is_object = result.labels > 0
        merged.labels[box.get_slices(frame_box)][is_object] = (
            result.labels[is_object] + merged.count
        )
        merged.statistics[0].add(result.statistics[0])
    merged.values = np.vstack(
        [translate_values(part.values, merged.schema.columns, box.x, box.y) for box, part in parts]
    )
    merged.pixel_size_um = pixel_size_um
    merged.row_pixel_sizes_um = np.concatenate(
        [np.full(result.count, result.pixel_size_um or np.nan) for result in results]
    )
    merged.foreground_logits = np.zeros((0, 0), np.int8)
    merged.warnings = [*dict.fromkeys(text for result in results for text in result.warnings)]
    merged.cost = reduce(add_costs, (result.cost for result in results))
    return merged
