import pickle

import numpy as np
import pytest
from scipy import ndimage

from greenseg.columns import upsample_values
from greenseg.synthetic import draw_field, draw_stack, draw_tile


def test_segmentation_survives_pickling(he, tile):
    regions = {"left": [(0, 0), (150, 0), (150, 200), (0, 200)]}
    result = he.segment(tile, 0.25, classes=True, ring=3, regions=regions)
    restored = pickle.loads(pickle.dumps(result))
    assert result.count > 5 and restored.summary == result.summary
    assert restored.measurements.tolist() == result.measurements.tolist()
    for name in ("labels", "cell_labels", "probability"):
        assert np.array_equal(getattr(restored, name), getattr(result, name)), name


def test_solids_survive_pickling_before_first_access(fluo):
    stack = draw_stack(nuclei=9)[0]
    restored = pickle.loads(pickle.dumps(fluo.segment_stack(stack, 0.5, 1.25)))
    expected = fluo.segment_stack(stack, 0.5, 1.25)
    assert restored.count == 9 and restored.summary == expected.summary
    assert np.array_equal(restored.labels, expected.labels)
    assert restored.measurements.tolist() == expected.measurements.tolist()
    with pytest.raises(ValueError, match="pickling"):
        restored.planes()


def test_upsampling_scales_each_column_by_its_declared_unit(fluo):
    result = fluo.segment(draw_field(nuclei=12)[0], ring=3)
    columns = result.schema.columns
    factors = upsample_values(np.ones((1, len(columns))), columns, 2)[0]
    scaled = {column.name: factor for column, factor in zip(columns, factors, strict=True)}
    lengths = "x_px", "y_px", "perimeter_px", "major_axis_px", "minor_axis_px"
    expected = dict.fromkeys(lengths, 2) | {"area_px": 4, "ring_area_px": 4}
    assert {name: factor for name, factor in scaled.items() if factor != 1} == expected


def test_stack_gets_the_warnings_of_an_image(fluo):
    stack = draw_stack(nuclei=9)[0]
    assert fluo.segment_stack(stack).warnings == []
    blurred = ndimage.gaussian_filter(stack.astype(np.float32), (0, 6, 6))
    assert "out of focus" in fluo.segment_stack(blurred, diameter_px=18).warnings
    brightfield = np.stack([draw_tile()[0]] * 4)
    with pytest.raises(ValueError, match="H&E"):
        fluo.segment_stack(brightfield)
    assert "unsuitable image" in fluo.segment_stack(brightfield, force=True).warnings
