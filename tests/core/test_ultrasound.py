import cv2
import numpy as np
import pytest
import pywt

import greenseg
from greenseg import _core
from greenseg.evaluate.metrics import compute_scores
from greenseg.synthetic import draw_field, draw_scan, draw_tile


@pytest.fixture(scope="module")
def thyroid():
    return greenseg.load("thyroid")


def test_subbands_match_pywavelets_and_position_maps_match_paper():
    frame = draw_scan(256, 256)[0]
    feature_maps = _core.compute_input_maps(
        greenseg.load("medsaab").core, frame[..., None], _core.Calibration()
    )[0]
    low, coarse, fine = pywt.wavedec2(frame.astype(float), "db4", level=2)
    for feature_map, band in zip(feature_maps[:7], (low, *coarse, *fine), strict=True):
        upsampled = cv2.resize(band, (256, 256))
        assert (
            np.abs(
                feature_map
                - (32 * (upsampled - upsampled.mean()) / upsampled.std()).clip(-128, 127)
            ).max()
            < 0.6
        )
    y, x = np.mgrid[-128:128, -128:128]
    for feature_map, expected in zip(
        feature_maps[7:], (y, x, 255 * np.hypot(y, x) / np.hypot(128, 128) - 128), strict=True
    ):
        assert np.abs(feature_map - expected).max() <= 1


def test_margins_and_text_do_not_change_labels(thyroid):
    frame, truth = draw_scan()
    baseline_labels = thyroid.segment(frame).labels
    assert compute_scores(truth, baseline_labels)["dice"] > 0.8
    padded = np.pad(frame, ((70, 150), (200, 30)))
    cv2.putText(padded, "DOE, JANE 12.0 MHz", (210, 50), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 2)
    # The ramp imitates the scanner's grayscale bar.
    padded[200:320, 20:40] = np.linspace(255, 20, 120)[:, None]
    np.testing.assert_array_equal(thyroid.segment(padded).labels[70:-150, 200:-30], baseline_labels)
    x, y, width, height = _core.find_scan_area(frame[..., None])
    area = np.s_[y : y + height, x : x + width]
    np.testing.assert_array_equal(thyroid.segment(frame[area]).labels, baseline_labels[area])


@pytest.mark.parametrize(("black_level", "border_level"), [(16, 16), (16, 0), (0, 255), (30, 200)])
def test_raised_black_level_and_bright_border_are_detected_as_margins(
    thyroid, black_level, border_level
):
    frame, truth = draw_scan()
    x, y, width, height = _core.find_scan_area(frame[..., None])
    offset_frame = (black_level + frame * (1 - black_level / 255)).round().astype(np.uint8)
    padded = np.pad(offset_frame, 50, constant_values=border_level)
    assert _core.find_scan_area(padded[..., None]) == pytest.approx(
        (x + 50, y + 50, width, height), abs=2
    )
    assert compute_scores(np.pad(truth, 50), thyroid.segment(padded).labels)["dice"] > 0.8


@pytest.mark.parametrize("name", ["thyroid", "medsaab"])
def test_blank_frame_has_no_nodule_and_other_modalities_are_rejected(name):
    model = greenseg.load(name)
    assert [model.segment(np.full((200, 300), gray, np.uint8)).count for gray in (0, 90)] == [0, 0]
    with pytest.raises(ValueError, match=r"H&E.*use the model 'he'"):
        model.segment(draw_tile()[0])
    with pytest.raises(ValueError, match="use the model 'fluo'"):
        model.segment((draw_field()[0] // 16)[..., None].astype(np.uint8) * np.uint8([0, 0, 1]))
    with pytest.raises(ValueError, match="takes no diameter"):
        model.segment(draw_scan()[0], diameter_px=30)


def test_sizes_are_in_millimeters(thyroid):
    (nodule,) = thyroid.segment(draw_scan()[0], pixel_size_um=100).measurements
    assert nodule["area_mm2"] == pytest.approx(nodule["area_px"] / 100)
    assert nodule["major_axis_mm"] == pytest.approx(0.28 * 560 / 10, rel=0.15)
