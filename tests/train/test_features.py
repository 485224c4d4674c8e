from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from greenseg import _core
from greenseg.evaluate.dataset import Example
from greenseg.model_format import graph
from greenseg.model_format.codec import encode_model
from greenseg.model_format.graph import Graph, Pass, Tap
from greenseg.model_format.model_spec import ModelSpec
from greenseg.model_format.operations import load_graph
from greenseg.synthetic import draw_tile
from greenseg.train.augment.patches import make_monochrome_table
from greenseg.train.data.alignment import align_h_and_e
from greenseg.train.features import filters
from greenseg.train.features.lnt import fit_lnt_maps
from greenseg.train.features.rft import compute_rft_loss
from greenseg.train.features.saab import fit_saab_kernels
from greenseg.train.features.sampling import SampledPixels, extract_samples, sample_by_priority
from greenseg.train.features.selection import rank_features_jointly


def test_rft_loss_equals_squared_error_of_best_split(rng):
    features = (4 * rng.integers(-32, 32, (5, 400))).astype(np.int8)
    targets = rng.normal(features[:2] / 50)
    weights = rng.uniform(0.5, 2, 400)

    def compute_squared_error(mask):
        mean = np.average(targets[:, mask], axis=1, weights=weights[mask])
        return ((targets[:, mask] - mean[:, None]) ** 2 * weights[mask]).sum() / weights.sum()

    expected = [
        min(
            compute_squared_error(feature <= threshold) + compute_squared_error(feature > threshold)
            for threshold in np.unique(feature)[:-1]
        )
        for feature in features
    ]
    np.testing.assert_allclose(compute_rft_loss(features, targets, weights), expected, rtol=1e-4)


def test_feature_that_fits_only_one_set_ranks_low(rng):
    target = rng.normal(0, 30, 2000)
    features = rng.normal(0, 30, (8, 2000))
    features[3] += target
    features[5] = np.append(target[:1000], np.zeros(1000))
    ranking = rank_features_jointly(
        compute_rft_loss, features.clip(-128, 127).astype(np.int8), target, np.ones(2000)
    )[0]
    assert ranking[0] == 3 and 5 in ranking[-3:]


def test_saab_kernels_are_the_mean_then_principal_components(rng):
    patches = rng.normal(size=(9, 9)) @ rng.normal(size=(9, 5000))
    kernels, variances = fit_saab_kernels(patches)
    np.testing.assert_allclose(kernels @ kernels.T, np.eye(9), atol=1e-9)
    np.testing.assert_allclose(kernels[0], 1 / 3)
    np.testing.assert_allclose(np.cov(kernels[1:] @ patches), np.diag(variances[1:]), atol=1e-9)
    assert (np.diff(variances[1:]) < 0).all()


def test_lnt_recovers_a_linear_target(rng):
    inputs = graph.make_inputs(10)
    pass_ = Pass(0)
    features = rng.integers(-99, 99, (10, 3000)).astype(np.int8)
    target = 2.0 * features[2] - features[7]
    taps = [Tap(pass_.import_map(input_map)) for input_map in inputs]
    (lnt_map,) = fit_lnt_maps(taps, features, target[None], np.ones(3000), 2)
    assert set(lnt_map.weights) == {taps[2], taps[7]}
    (actual,) = load_graph(Graph(inputs, [lnt_map])).run(list(features[:, None]))
    assert np.corrcoef(actual[0], target)[0, 1] > 0.999


def test_laws_responses_match_scipy(rng):
    image = rng.integers(-60, 60, (20, 30)).astype(np.int8)
    inputs = graph.make_inputs(1)
    actual = load_graph(
        Graph(inputs, filters.apply_laws_kernels(Pass(0).import_map(inputs[0])))
    ).run([image])
    level = [1, 2, 1]
    edge = [-1, 0, 1]
    for response, pair in zip(actual, ((level, edge), (edge, level), (edge, edge)), strict=True):
        expected = ndimage.correlate(image / 4, np.outer(*pair), mode="nearest")
        assert np.abs(response - expected).max() <= 0.5


def test_samples_equal_feature_map_values_at_tap_offsets(rng):
    scenes = rng.integers(-128, 128, (2, 1, 9, 9)).astype(np.int8)
    inputs = graph.make_inputs(1)
    ones = np.ones((1, 3), np.float32)
    sampled = [SampledPixels(np.array([30, 40, 41]), ones, ones)] * 2
    even, odd = extract_samples(
        inputs, [Tap(Pass(0).import_map(inputs[0]), -1, 2)], list(map(list, scenes)), sampled, 2
    )
    assert even.features[0].tolist() == scenes.reshape(2, -1)[:, [23, 34]].ravel().tolist()
    assert odd.features[0].tolist() == scenes.reshape(2, -1)[:, 33].tolist()


def test_monochrome_table_is_first_principal_component_of_hematoxylin_image(rng):
    hematoxylin = rng.integers(-96, 90, 5000).astype(np.int8)
    colors = 240 * np.exp(-np.outer((hematoxylin + 96.0) / 160 * 1.9705, [0.563, 0.720, 0.406]))
    component = np.linalg.svd(colors - colors.mean(axis=0), full_matrices=False)[0][:, 0]
    assert (
        abs(
            np.corrcoef(
                make_monochrome_table([hematoxylin])[hematoxylin.astype(int) + 128], component
            )[0, 1]
        )
        > 0.9999
    )


def test_priority_sampling_is_proportional_and_unbiased(rng):
    priority = np.repeat([1.0, 9.0], 50_000)
    indices, weights = sample_by_priority(priority, 10_000, rng)
    assert (indices >= 50_000).mean() == pytest.approx(0.9, abs=0.02)
    assert weights[indices < 50_000].sum() == pytest.approx(50_000, rel=0.1)


def test_stain_maps_separate_non_default_stain_vectors(rng):
    concentrations = rng.uniform(0, 1.2, (40, 40, 2))
    concentrations[rng.random((40, 40, 2)) >= 0.6] = 0
    concentrations = concentrations.repeat(10, 0).repeat(10, 1)
    intensity = 263 * np.exp(-concentrations @ [[0.55, 0.75, 0.37], [0.2, 0.88, 0.43]]) - 8
    stain_maps = _core.compute_input_maps(
        _core.Model(encode_model(ModelSpec())),
        intensity.round().astype("u1"),
        _core.Calibration(pixel_nm=500),
    )[0]
    for stain in range(2):
        assert (
            np.corrcoef(stain_maps[stain].ravel(), concentrations[..., stain].ravel())[0, 1] > 0.995
        )


def test_closure_maps_peak_inside_circle_and_not_on_line():
    radius = np.hypot(*np.mgrid[-15:16, -15:16])
    inputs = graph.make_inputs(1)
    ridges = filters.make_gradients_and_ridges(Pass(0).import_map(inputs[0]), 1)[1]
    mean, _, minimum, *_ = filters.make_closure_maps(ridges, (6,), signed=False)
    runner = load_graph(Graph(inputs, [mean, minimum]))
    circle = np.where(np.abs(radius - 6) < 0.7, 40, 0)
    line = np.where(np.mgrid[:31, :31][0] == 9, 40, 0)
    circle_response, line_response = (
        np.array(runner.run([image.astype(np.int8)])) for image in (circle, line)
    )
    assert (
        circle_response[:, 15, 15].min() > 25
        and circle_response[0].max() == circle_response[0, 15, 15]
    )
    assert line_response[1].max() == 0


def test_outline_offset_is_estimated_per_dataset():
    rgb, labels = draw_tile()
    shifts = np.array([(0.7, -0.4), (-0.5, 0.3)])
    examples = [
        Example(
            "", ndimage.shift(rgb, (*shift, 0), mode="nearest"), labels, dataset_index=dataset_index
        )
        for dataset_index, shift in enumerate(shifts)
    ]
    offsets = [aligned.offset for aligned in align_h_and_e(examples)]
    np.testing.assert_allclose(offsets, -shifts[:, ::-1], atol=0.1)


def test_half_size_nuclei_imply_double_pixel_size():
    rgb, labels = draw_tile()
    examples = [
        Example("", rgb[::step, ::step], labels[::step, ::step]) for step in (1, 1, 1, 2, 2)
    ]
    aligned_examples = align_h_and_e([*examples[:4], replace(examples[4], pixel_size_um=0.4)])
    assert [aligned.pixel_size_um for aligned in aligned_examples] == [0.25, 0.25, 0.25, 0.5, 0.4]
