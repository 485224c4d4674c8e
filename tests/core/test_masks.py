"""Tests patch averaging, the LCSB's gate and post-processing on models with trivial graphs."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import expit, logit

import greenseg
from greenseg import _core
from greenseg.evaluate.metrics import compute_scores
from greenseg.model_format import graph
from greenseg.model_format.codec import encode_model
from greenseg.model_format.decoders import Lcsb, MaskDecoder, Postprocessing
from greenseg.model_format.graph import Graph, Pass, Tap, make_filter
from greenseg.model_format.model_spec import ModelSpec, Scales
from greenseg.model_format.operations import load_graph
from greenseg.synthetic import draw_tile


def make_hematoxylin_model(method, shift=0, outputs=1):
    inputs = graph.make_inputs(3)
    feature_map = make_filter({Tap(Pass(0).import_map(inputs[0]), shift, shift): 1})
    model_spec = ModelSpec(
        scales=Scales(working_nm=250),
        pixel_graph=Graph(inputs, [feature_map] * outputs),
        decoder=method,
    )
    return greenseg.Model(encode_model(model_spec)), model_spec


def segment_mask(mask, **settings):
    rgb = np.where(mask[..., None], np.uint8([70, 45, 130]), np.uint8(245))
    return (
        make_hematoxylin_model(MaskDecoder(postprocessing=Postprocessing(**settings)))[0]
        .segment(rgb)
        .labels
    )


def compute_disk_distances(*circles):
    y, x = np.mgrid[:90, :130]
    return np.array([np.hypot(y - cy, x - cx) / radius for cy, cx, radius in circles])


def test_small_components_are_removed_and_small_holes_are_filled(rng):
    mask = ndimage.gaussian_filter(rng.normal(size=(150, 170)), 1.5) > 0.01
    components = ndimage.label(mask)[0]
    np.testing.assert_array_equal(segment_mask(mask), components)
    large_components = mask & (np.bincount(components.ravel()) >= 30)[components]
    np.testing.assert_array_equal(segment_mask(mask, min_area_px=30) > 0, large_components)

    large_disk, small_disk = compute_disk_distances((45, 35, 30), (45, 100, 20))
    mask_with_holes = ((large_disk < 1) & (large_disk > 0.5)) | (
        (small_disk < 1) & (small_disk > 0.1)
    )
    np.testing.assert_array_equal(
        segment_mask(mask_with_holes, max_hole_area_px=50) > 0, mask_with_holes | (small_disk < 1)
    )


@pytest.mark.parametrize(
    "circles",
    [
        [(45, 60, 20)],
        [(45, 45, 14), (45, 69, 14)],
        [(30, 45, 12), (51, 45, 13)],
        [(30, 40, 13), (46, 56, 13), (62, 72, 13), (45, 90, 14)],
    ],
)
def test_component_is_split_at_concavities(circles):
    distances = compute_disk_distances(*circles)
    truth = np.where(distances.min(axis=0) < 1, distances.argmin(axis=0) + 1, 0)
    labels = segment_mask(
        truth > 0, min_area_px=60, max_solidity_percent=98, min_concavity_percent=36
    )
    np.testing.assert_array_equal(labels > 0, truth > 0)
    assert compute_scores(truth, labels)["pq"] > 0.9


def test_overlapping_patches_average_their_probabilities():
    rgb = draw_tile(100, 130, nuclei=9)[0]
    model, model_spec = make_hematoxylin_model(MaskDecoder(patch_side=48, patch_overlap=8), shift=5)
    result = model.segment(rgb)
    feature_maps = _core.compute_input_maps(model.core, rgb, result.calibration.core)[0]
    sums, counts = np.zeros((2, 100, 130))
    for y in (0, 40, 80):
        for x in (0, 40, 80, 120):
            patch = np.s_[y : y + 48, x : x + 48]
            sums[patch] += expit(
                load_graph(model_spec.pixel_graph).run([p[patch] for p in feature_maps])[0] / 16
            )
            counts[patch] += 1
    assert np.abs(logit(result.probability) - logit(sums / counts)).max() < 0.04


def test_lcsb_refines_only_uncertain_pixels(tile):
    inputs = graph.make_inputs(_core.LCSB_FEATURE_COUNT)
    upper_neighbor_graph = Graph(
        inputs, [make_filter({Tap(Pass(0).import_map(inputs[4 * 11 + 5])): 1})]
    )
    baseline = make_hematoxylin_model(MaskDecoder())[0].segment(tile)
    refined = make_hematoxylin_model(
        replace(MaskDecoder(), lcsb=Lcsb(-6, 6, upper_neighbor_graph)), outputs=2
    )[0].segment(tile)
    is_uncertain = np.abs(baseline.probability - 0.5) < 0.1
    expected = np.where(
        is_uncertain, np.roll(baseline.probability, 1, axis=0), baseline.probability
    )
    np.testing.assert_allclose(refined.probability[1:], expected[1:], atol=1e-6)
    assert 0 < refined.cost["stages"]["lcsb"]["flops"] < 6000 * is_uncertain.sum()
