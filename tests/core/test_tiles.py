"""An image that exceeds the scratch memory limit is tiled, and gives the untiled result."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import greenseg
from greenseg.synthetic import draw_field, draw_immunostain, draw_tile

POLYGON = np.array([[60, 40], [620, 90], [500, 430], [30, 380]])


def assert_tiled_matches_untiled(model, pixels, scratch_bytes=6e6, **options):
    pixels, options, core_options = model.prepare_input(pixels, greenseg.SegmentOptions(**options))

    def segment_with_limit(limit_bytes):
        core_options.scratch_bytes = limit_bytes
        with model.borrow_session() as session:
            return greenseg.Segmentation(session.segment(pixels, core_options), model.core, options)

    untiled = segment_with_limit(1e12)
    tiled = segment_with_limit(scratch_bytes)
    assert untiled.count > 20
    # The extra operations at the seams show that the image was tiled.
    assert tiled.cost["integer_ops"] > 1.05 * untiled.cost["integer_ops"]
    np.testing.assert_array_equal(tiled.labels, untiled.labels)
    assert tiled.schema == untiled.schema
    np.testing.assert_allclose(tiled.values, untiled.values, rtol=1e-9)
    assert (tiled.summary, tiled.warnings) == (untiled.summary, untiled.warnings)
    assert tiled.focus == pytest.approx(untiled.focus, rel=0.01)
    return untiled, tiled


@settings(max_examples=6)
@given(st.integers(0, 99), st.sampled_from([0.25, 0.31, 0.5, 0.8]), st.integers(3, 9))
def test_tiled_matches_untiled_for_any_scale_and_memory_limit(seed, size_um, megabytes):
    side = round(230 / size_um)
    rgb = draw_tile(side + seed, side - seed, 200, seed)[0]
    assert_tiled_matches_untiled(
        greenseg.load("he-fast"), rgb, megabytes * 1e6, pixel_size_um=size_um
    )


def test_tiled_classes_and_probability_match_untiled_on_real_tissue(he, real_tile):
    untiled, tiled = assert_tiled_matches_untiled(he, real_tile, pixel_size_um=0.25, classes=True)
    np.testing.assert_array_equal(tiled.probability, untiled.probability)


def test_tiled_probability_of_upsampled_image_has_input_resolution(he):
    rgb = draw_tile(900, 1200, 400)[0][::3, ::3]
    untiled, tiled = assert_tiled_matches_untiled(he, rgb, pixel_size_um=0.75)
    assert tiled.foreground_logits.shape == rgb.shape[:2]
    assert np.abs(tiled.probability - untiled.probability).mean() < 0.02


def test_tiled_regions_and_grades_match_untiled():
    rgb = draw_immunostain(500, 700, nuclei=200)[0]
    regions = {"tumour": POLYGON, "corner": POLYGON // 3}
    assert_tiled_matches_untiled(greenseg.load("ihc"), rgb, pixel_size_um=0.45, regions=regions)


def test_tiled_fluorescence_with_rings_and_estimated_scale_matches_untiled(fluo):
    intensity = draw_field(900, 1100, 500)[0]
    untiled, tiled = assert_tiled_matches_untiled(
        fluo, np.dstack([intensity, intensity[::-1] // 2]), channel=0, ring=4
    )
    np.testing.assert_array_equal(tiled.cell_labels, untiled.cell_labels)


def test_patch_positions_are_independent_of_tiling(real_tile):
    assert_tiled_matches_untiled(greenseg.load("nsgusl"), real_tile[:600], 12e6, pixel_size_um=0.25)


def test_confidence_is_independent_of_distant_nuclei(he, real_tile):
    """The rays of different outlines are adjacent in the scoring table, and must not interact."""
    blanked = real_tile.copy()
    blanked[:, :200] = 240
    distant_confidences = [
        table[table["x_px"] > 650]["confidence"]
        for table in (he.segment(rgb, 0.25).measurements for rgb in (real_tile, blanked))
    ]
    assert len(distant_confidences[0]) > 50
    np.testing.assert_array_equal(*distant_confidences)
