"""Tiles that segment the same component differently must not produce overlapping objects."""

import numpy as np
import pytest

from greenseg import SegmentOptions, _core
from greenseg.outlines import Outlines

SHAPE = 300, 4000


@pytest.mark.parametrize(("overlap_px", "expected_areas"), [(4, [400, 320]), (14, [400])])
def test_earlier_tile_keeps_overlap_and_mostly_covered_object_is_dropped(
    he, tile, overlap_px, expected_areas
):
    options = SegmentOptions(calibration=he.calibrate(tile, pixel_size_um=0.25))
    pixels, _, core_options = he.prepare_input(tile, options)
    empty_result = _core.Session(he.core).make_empty_result(pixels, core_options)
    planner = _core.TilePlanner(he.core, *SHAPE[::-1], core_options)
    left_tile, right_tile = planner.plan_slide_tiles((0, 0, *SHAPE[::-1]), 150)[:2]
    stitcher = _core.SlideStitcher(planner, empty_result, core_options)
    seam_x = right_tile.write_box[0]

    areas = []
    coverage = np.zeros(SHAPE, int)
    first_left = seam_x - 11
    for slide_tile, left in ((left_tile, first_left), (right_tile, first_left + 20 - overlap_px)):
        labels = np.zeros(SHAPE, np.uint32)
        labels[100:120, left : left + 20] = 1
        values = np.zeros((1, len(empty_result.columns)))
        values[0, :3] = left + 10, 110, 400
        outlines = Outlines.from_labels(labels).get_arrays()
        values, outlines, _ = stitcher.add_tile(
            slide_tile, values, outlines, None, np.zeros(1, int)
        )
        labels[:] = 0
        _core.fill_contours(labels, *outlines)
        coverage += labels
        areas += [int(labels.sum())] if len(values) else []

    assert areas == expected_areas and coverage.max() == 1
    assert stitcher.statistics[0].count == len(expected_areas)
