"""Tests the recipes' handling of crowded tissue, and of frames without a nodule."""

from dataclasses import replace

import numpy as np
import pytest

import greenseg
from greenseg.evaluate.dataset import Example
from greenseg.model_format import graph
from greenseg.model_format.codec import decode_model, encode_model
from greenseg.model_format.operations import load_graph
from greenseg.synthetic import draw_scan, draw_tile
from greenseg.train.augment.nodules import paste_nodule, remove_nodule
from greenseg.train.data.scans import align_scans
from greenseg.train.features.steering import make_oriented_maps
from greenseg.train.stages.instances import _dilate_outlines


@pytest.mark.parametrize("direction_index", range(8))
def test_orientation_is_parallel_to_stripes(direction_index):
    (image,) = graph.make_inputs(1)
    y, x = np.mgrid[:80, :80]
    normal_distance = y * np.cos(direction_index * np.pi / 8) - x * np.sin(
        direction_index * np.pi / 8
    )
    stripes = (40 * np.sin(normal_distance)).astype(np.int8)
    orientation = make_oriented_maps(image)[0]
    image_in_pass = orientation.direction_index.pass_.import_map(image)
    outputs = [
        orientation.direction_index,
        orientation.select_neighbor(image_in_pass, parallel=6),
        orientation.select_neighbor(image_in_pass, normal=3),
    ]
    actual_indices, parallel_values, normal_values = (
        output[20:60, 20:60].ravel()
        for output in load_graph(graph.Graph([image], outputs)).run([stripes])
    )
    center_values = stripes[20:60, 20:60].ravel()
    assert (actual_indices == direction_index).all()
    assert (
        np.corrcoef(center_values, parallel_values)[0, 1]
        > 0.8
        > -0.8
        > np.corrcoef(center_values, normal_values)[0, 1]
    )


def test_outline_occluded_by_higher_scoring_outline_is_suppressed(he):
    spec = decode_model(he)
    rgb = draw_tile(256, 256, 90)[0]
    dilated = _dilate_outlines(_dilate_outlines(spec.decoder, 3), 3)

    def segment_tile(min_visible_percent):
        thresholds = replace(dilated.thresholds, min_visible_percent=min_visible_percent)
        model = greenseg.Model(
            encode_model(replace(spec, decoder=replace(dilated, thresholds=thresholds)))
        )
        return model.segment(rgb, 0.25).labels

    unfiltered = segment_tile(0)
    filtered = segment_tile(65)
    assert 0 < filtered.max() < unfiltered.max() and len(np.unique(filtered)) == filtered.max() + 1
    pairs = np.unique(np.stack([unfiltered[filtered > 0], filtered[filtered > 0]]), axis=1)
    areas = [
        np.bincount(labels.ravel())[ids]
        for labels, ids in zip((unfiltered, filtered), pairs, strict=True)
    ]
    assert pairs.shape[1] == filtered.max() and (areas[0] == areas[1]).all()


def test_nodule_is_pasted_into_gland_and_removed_from_source_frame(rng):
    frame, mask = draw_scan()
    gland = np.pad(np.ones((60, 90), bool), 70)
    uniform_image = rng.normal(120, 5, gland.shape).astype(np.uint8)
    healthy = Example("", uniform_image, np.zeros(gland.shape, np.int32), gland=gland)
    nodule_example, healthy_example = align_scans(
        [Example("", frame, mask.astype(np.int32)), healthy]
    )

    gray, labels = paste_nodule(
        healthy_example.example.pixels.astype(np.float32),
        healthy_example.example.gland,
        healthy_example.nodules[0],
        rng,
    )
    assert healthy_example.example.gland[labels > 0].mean() > 0.5 and gray[labels > 0].mean() < 100
    assert not nodule_example.nodules and (gray[:10] == healthy_example.example.pixels[:10]).all()

    before = nodule_example.example.pixels.astype(np.float32)
    nodule_mask = nodule_example.example.labels > 0
    background = np.median(before[~nodule_mask & nodule_mask.any(axis=1)[:, None]])
    after = remove_nodule(before, nodule_mask, rng)
    assert (
        abs(after[nodule_mask].mean() - background)
        < abs(before[nodule_mask].mean() - background) / 3
    )
