import json

import numpy as np
import pytest

import greenseg
from greenseg.synthetic import draw_immunostain, draw_tile

PIXEL_AREA_MM2 = 0.25**2 / 1e6


def draw_half_tissue(draw_image=draw_tile):
    rgb = np.random.default_rng(0).normal(243, 2, (600, 1200, 3)).clip(0, 255).astype(np.uint8)
    rgb[:, :600] = draw_image(600, 600, 150)[0]
    return rgb


def measure_tissue_area_px(model, rgb):
    return model.segment(rgb, 0.25).summary["tissue_area_mm2"] / PIXEL_AREA_MM2


@pytest.mark.parametrize(
    "illumination", [(1, 1, 1), (1, 0.92, 0.75), (0.5, 0.5, 0.5), (0.85, 0.95, 1)]
)
def test_background_is_excluded_under_any_illumination(he, illumination):
    assert measure_tissue_area_px(
        he, (draw_half_tissue() * illumination).astype(np.uint8)
    ) == pytest.approx(600**2, rel=0.04)


@pytest.mark.parametrize("ink", [(20, 20, 25), (40, 150, 80), (40, 70, 190), (130, 130, 130)])
def test_ink_on_background_is_excluded(he, ink):
    rgb = draw_half_tissue()
    rgb[:, 800:1050] = ink
    assert measure_tissue_area_px(he, rgb) == pytest.approx(600**2, rel=0.04)


def test_tissue_under_opaque_ink_is_excluded(he):
    rgb = draw_half_tissue()
    rgb[:300] = 15
    assert measure_tissue_area_px(he, rgb) == pytest.approx(600 * 300, rel=0.12)


def test_tissue_is_detected_from_counterstain_alone():
    assert measure_tissue_area_px(
        greenseg.load("ihc"), draw_half_tissue(draw_immunostain)
    ) == pytest.approx(600**2, rel=0.1)


def test_background_has_no_density_and_estimated_scale_gives_no_area(he, tile):
    blank_summary = he.segment(np.full((200, 200, 3), 240, np.uint8), 0.25).summary
    assert blank_summary["tissue_area_mm2"] == 0 and blank_summary["nuclei_per_mm2"] is None
    uncalibrated_summary = he.segment(tile).summary
    assert uncalibrated_summary["count"]
    assert (
        uncalibrated_summary["tissue_area_mm2"] is uncalibrated_summary["median_area_um2"] is None
    )


def test_real_tissue_that_fills_image_is_fully_counted(he, real_tile):
    assert measure_tissue_area_px(he, real_tile) > 0.93 * 1000**2


def test_slide_summary_matches_image_summary(run_command, write_slide, he, tissue, small_tile_size):
    record = json.loads(
        run_command("run", write_slide("a.tif", tissue, [2]), "--json", "--export", "csv")[1][0]
    )
    expected = he.segment(tissue, 0.25).summary
    assert {key: record[key] for key in expected} == pytest.approx(expected)
