"""Compares every instruction set with a NumPy reference implementation of each operation."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from greenseg.model_format import graph
from greenseg.model_format.graph import Filter, Forest, Gate, Graph, MinMaxFilter, Pass, Tap, Trees
from greenseg.model_format.leaves import quantize_leaves
from greenseg.model_format.operations import load_graph

PAD = 64


def compute_expected_maps(program, inputs):
    """Computes each feature map with enough padding that np.roll's wraparound has no effect."""
    height, width = inputs[0].shape
    values = dict(zip(program.inputs, (np.pad(m.astype(int), PAD) for m in inputs), strict=True))

    def crop_padding(feature_map):
        downsample = 2**feature_map.level
        return values[feature_map][
            PAD : PAD - height // -downsample, PAD : PAD - width // -downsample
        ]

    def read_tap(tap):
        return np.roll(values[tap.feature_map], (-tap.dy, -tap.dx), (0, 1))

    for feature_map in program.get_feature_maps():
        downsample = 2**feature_map.level
        y, x = np.mgrid[-PAD : PAD - height // -downsample, -PAD : PAD - width // -downsample]
        if isinstance(feature_map, graph.Import):
            result = resample_map(
                crop_padding(feature_map.source), feature_map.source.level - feature_map.level, y, x
            )
        elif isinstance(feature_map, Filter):
            result = (
                sum((w * read_tap(t) for t, w in feature_map.weights.items()), 0 * y)
                + feature_map.bias
            )
            result = (
                abs(result >> feature_map.shift)
                if feature_map.absolute
                else result >> feature_map.shift
            )
        elif isinstance(feature_map, MinMaxFilter):
            result = (np.max if feature_map.is_maximum else np.min)(
                [read_tap(t) for t in feature_map.taps], axis=0
            )
        elif isinstance(feature_map, graph.Argmax):
            result = np.argmax([read_tap(t) for t in feature_map.taps], axis=0)
        elif isinstance(feature_map, graph.Select):
            choice, *choices = map(read_tap, feature_map.taps)
            result = np.choose(choice % len(choices), choices)
        elif isinstance(feature_map, Forest):
            deltas = evaluate_trees(
                feature_map.trees, np.array([read_tap(t) for t in feature_map.features])
            )
            gate = values[feature_map.gate.feature_map]
            deltas *= (feature_map.gate.low <= gate) & (gate <= feature_map.gate.high)
            for head, base, delta in zip(feature_map.heads, feature_map.bases, deltas, strict=True):
                values[head] = (values[base] + delta).clip(-128, 127)
            continue
        else:
            continue
        values[feature_map] = result.clip(-128, 127)
    return [crop_padding(feature_map) for feature_map in program.outputs]


def resample_map(source, level_difference, y, x):
    def sample_clamped(rows, columns):
        return source[rows.clip(0, source.shape[0] - 1), columns.clip(0, source.shape[1] - 1)]

    if level_difference == 0:
        return sample_clamped(y, x)
    if level_difference < 0:
        return (sum(sample_clamped(2 * y + i, 2 * x + j) for i in (0, 1) for j in (0, 1)) + 2) >> 2
    rows, columns = (((3, v // 2), (1, v // 2 + v % 2 * 2 - 1)) for v in (y, x))
    return (sum(a * b * sample_clamped(i, j) for a, i in rows for b, j in columns) + 8) >> 4


def evaluate_trees(trees, features):
    leaves, scales, shift = quantize_leaves(trees)
    node_count = trees.features.shape[1]
    total = np.zeros((len(leaves), *features.shape[1:]), int)
    for tree, (splits, thresholds) in enumerate(zip(trees.features, trees.thresholds, strict=True)):
        node = np.zeros(features.shape[1:], int)
        for _ in range(node_count.bit_length()):
            node = (
                2 * node
                + 1
                + (np.take_along_axis(features, splits[node][None], 0)[0] > thresholds[node])
            )
        total += leaves[:, tree, node - node_count] * scales[:, tree, None, None].astype(int)
    return ((total + (1 << shift >> 1)) >> shift).clip(-128, 127)


def make_random_graph(rng, depth):
    def make_taps(feature_maps, count):
        return [
            Tap(feature_maps[rng.integers(len(feature_maps))], *rng.integers(-5, 6, 2).tolist())
            for _ in range(count)
        ]

    inputs = previous_outputs = graph.make_inputs(2)
    outputs = []
    for level in (1, 1, 0):
        pass_ = Pass(level)
        feature_maps = [pass_.import_map(feature_map) for feature_map in previous_outputs]
        for count, max_weight in ((3, 8), (int(rng.integers(1, 40)), 127)):
            weights = {
                tap: int(rng.integers(-max_weight, max_weight + 1))
                for tap in make_taps(feature_maps, count)
            }
            shift = int(np.log2(max_weight * count**0.5))
            feature_maps.append(
                Filter(pass_, weights, int(rng.integers(-99, 99)), shift, rng.random() < 0.3)
            )
        feature_maps.append(
            MinMaxFilter(
                pass_, make_taps(feature_maps, int(rng.integers(1, 4))), rng.random() < 0.5
            )
        )
        feature_maps.append(graph.Argmax(pass_, make_taps(feature_maps, int(rng.integers(2, 20)))))
        feature_maps.append(
            graph.Select(pass_, make_taps(feature_maps, 1 + 2 ** int(rng.integers(1, 5))))
        )
        count = int(rng.integers(0, 80 // depth))
        head_count = int(rng.integers(1, 5))
        node_count = 2**depth - 1
        trees = Trees(
            rng.integers(0, 12, (count, node_count)),
            rng.integers(-128, 128, (count, node_count)).astype(np.int8),
            rng.normal(0, rng.choice([0.02, 1]), (count, node_count + 1, head_count)),
        )
        gate = Gate(feature_maps[0], int(rng.integers(-128, 30)), int(rng.integers(30, 128)))
        previous_outputs = [
            *Forest(
                pass_, trees, make_taps(feature_maps, 12), feature_maps[:head_count], gate
            ).heads,
            feature_maps[-1],
        ]
        outputs += previous_outputs + feature_maps[-5:]
    return Graph(inputs, outputs)


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 2**32), st.integers(1, 70), st.integers(1, 140), st.integers(1, 3))
def test_random_graphs_match_reference(instruction_set, seed, height, width, threads):
    assert_graph_matches_reference(seed, (height, width), 1 + seed % 7, threads)


@pytest.mark.parametrize("depth", range(1, 8))
def test_all_tree_depths_match_reference_across_blocks_and_strips(instruction_set, depth):
    assert_graph_matches_reference(depth, (41, 1091), depth, 1 + depth % 2)


def assert_graph_matches_reference(seed, shape, depth, threads):
    rng = np.random.default_rng(seed)
    program = make_random_graph(rng, depth)
    inputs = list(rng.integers(-128, 128, (2, *shape)).astype(np.int8))
    outputs = load_graph(program).run(inputs, threads)
    for actual, expected in zip(outputs, compute_expected_maps(program, inputs), strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_extreme_sums_do_not_overflow(instruction_set):
    (feature_map,) = graph.make_inputs(1)
    pass_ = Pass(0)
    weights = {Tap(pass_.import_map(feature_map), 0, dx): -127 for dx in range(-30, 30)}
    program = Graph([feature_map], [Filter(pass_, weights, 0, 13, False)])
    (actual,) = load_graph(program).run([np.full((3, 99), -128, np.int8)])
    assert (actual == (127 * 128 * 60) >> 13).all()


def test_int8_fast_path_filters_match_reference(instruction_set):
    inputs = graph.make_inputs(3)
    pass_ = Pass(0)
    taps = [Tap(pass_.import_map(feature_map)) for feature_map in inputs]
    kernels = [(1, -1), (-1, 1), (-1, 2, -1), (2, -1, -1), (-1, -1, 2), (1, -2, 1)]
    filter_parameters = [
        ([gain * w for w in kernel], 0, 0) for kernel in kernels for gain in (1, 2, 3, 4)
    ]
    filters = [
        Filter(pass_, dict(zip(taps, weights, strict=False)), bias, shift, absolute)
        for weights, bias, shift in [*filter_parameters, ([1, 2, 1], 2, 2), ([2, 1, 1], 2, 2)]
        for absolute in (False, True)
    ]
    input_values = np.r_[-128:-122, -66:-61, -34:-30, -3:4, 30:35, 61:67, 122:128].astype(np.int8)
    maps = [
        grid.reshape(len(input_values), -1)
        for grid in np.meshgrid(input_values, input_values, input_values)
    ]
    program = Graph(inputs, filters)
    np.testing.assert_array_equal(
        load_graph(program).run(maps), compute_expected_maps(program, maps)
    )


def test_pixels_outside_receptive_field_do_not_affect_output():
    rng = np.random.default_rng(1)
    program = make_random_graph(rng, 3)
    runner = load_graph(Graph(program.inputs, program.outputs[-7:]))
    inputs = rng.integers(-128, 128, (2, 8, 600)).astype(np.int8)
    original_outputs = np.array(runner.run(list(inputs)))
    inputs[:, :, 400:] = 0
    changed_columns = np.flatnonzero(
        (original_outputs != runner.run(list(inputs))).any(axis=(0, 1))
    )
    assert 400 - runner.reach <= changed_columns.min() < 400
