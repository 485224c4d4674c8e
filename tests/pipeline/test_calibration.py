import pickle

import numpy as np
import pytest

from greenseg.synthetic import draw_field, draw_stack, draw_tile


def test_segmenting_with_own_calibration_changes_nothing(model, synthetic_image):
    expected = model.segment(synthetic_image)
    calibration = pickle.loads(pickle.dumps(model.calibrate(synthetic_image)))
    result = model.segment(synthetic_image, calibration=calibration)
    assert expected.count > 0 and np.array_equal(result.labels, expected.labels)
    assert result.warnings == expected.warnings
    assert calibration.assumed_pixel_size_um == expected.assumed_pixel_size_um
    assert calibration.assumed_diameter_px == expected.assumed_diameter_px


def test_calibration_replaces_the_scale_search_and_gives_no_physical_sizes(he):
    tiles = [draw_tile(256, 256, nuclei=20, seed=seed)[0] for seed in range(3)]
    calibration = he.calibrate([np.full_like(tiles[0], 240), *tiles])
    assert calibration.assumed_pixel_size_um == pytest.approx(0.25, rel=0.2)
    result = he.segment(tiles[0], calibration=calibration)
    assert result.assumed_pixel_size_um == calibration.assumed_pixel_size_um
    assert result.cost["stages"]["scale"]["integer_ops"] == 0
    assert result.pixel_size_um is None and np.isnan(result.measurements["area_um2"]).all()


def test_calibration_does_not_carry_intensity_range_to_other_images(fluo):
    field = draw_field(nuclei=12)[0].astype(np.float32)
    calibration = fluo.calibrate(field * 200)
    assert fluo.segment(field / 200, calibration=calibration).count == 12


def test_calibration_of_blank_images_leaves_the_scale_open(fluo):
    calibration = fluo.calibrate([np.zeros((64, 64), np.uint8)] * 2)
    assert calibration.assumed_diameter_px is None
    assert fluo.segment(draw_field(nuclei=12)[0], calibration=calibration).count == 12


def test_images_are_still_validated_with_a_calibration(he, fluo, tile):
    with pytest.raises(ValueError, match="fluo"):
        he.segment(draw_field()[0], calibration=he.calibrate(tile))
    with pytest.raises(ValueError, match="calibration is from"):
        fluo.segment(draw_field()[0], calibration=he.calibrate(tile))
    with pytest.raises(ValueError, match="images is empty"):
        he.calibrate([])


def test_stack_takes_a_calibration(fluo):
    stack = draw_stack(nuclei=9)[0]
    calibration = fluo.calibrate(stack[len(stack) // 2])
    solids = fluo.segment_stack(stack, calibration=calibration)
    assert solids.count == 9 and solids.assumed_diameter_px == calibration.assumed_diameter_px
