"""Attributes a forest's output at one pixel to the features on its paths (Saabas's method).

A node's value is the mean leaf value of the reference pixels that reach it. Each split on the
pixel's path changes that value, and the change is attributed to the split's feature.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from greenseg._core import LOGIT_SCALE
from greenseg.model_format.graph import FeatureMap, Forest, Graph, MapArrays, Tap, make_max_filter
from greenseg.model_format.leaves import quantize_leaves
from greenseg.model_format.operations import load_graph

_MAX_REFERENCE_PIXEL_COUNT = 3000
_TAPS_PER_GRAPH = 256


@dataclass(frozen=True)
class Attribution:
    """The decomposition of a forest's first head at one pixel, in log-odds.

    margin = base_margin + reference_mean + sum(contributions) + rounding_error.
    """

    margin: float
    base_margin: float  # the previous pass's margin, or a constant
    reference_mean: float  # the trees' mean sum over the reference pixels
    contributions: dict[Tap, float]  # empty if the gate skipped the trees
    rounding_error: float  # from rounding to 1/16 and from int8 saturation
    map_values: dict[FeatureMap, NDArray[np.int8]]  # of the first head and of each feature


def compute_attribution(
    forest: Forest, input_maps: list[FeatureMap], input_values: MapArrays, y: int, x: int
) -> Attribution:
    """Decomposes the margin at (`y`, `x`), which are pixel coordinates at the forest's level."""
    used_features, splits = np.unique(forest.trees.features, return_inverse=True)
    splits = splits.reshape(forest.trees.features.shape)
    taps = [forest.features[index] for index in used_features]
    head = forest.heads[0]
    base = forest.bases[0]
    gate = forest.gate
    output_maps = list(
        dict.fromkeys([head, base, gate.feature_map, *(tap.feature_map for tap in taps)])
    )
    output_values = load_graph(Graph(input_maps, output_maps)).run(input_values)
    map_values = dict(zip(output_maps, output_values, strict=True))
    margin = float(map_values[head][y, x]) / LOGIT_SCALE
    base_margin = float(map_values[base][y, x]) / LOGIT_SCALE
    is_gate_open = (gate.low <= map_values[gate.feature_map]) & (
        map_values[gate.feature_map] <= gate.high
    )
    if not is_gate_open[y, x] or not taps:
        return Attribution(margin, base_margin, 0, {}, 0, map_values)

    shuffled_indices = np.random.default_rng(0).permutation(np.flatnonzero(is_gate_open))
    pixel_indices = np.append(
        y * is_gate_open.shape[1] + x, shuffled_indices[:_MAX_REFERENCE_PIXEL_COUNT]
    )
    # The core applies each tap's offset, because feature maps extend beyond the image's edge.
    tap_graphs = [
        Graph(input_maps, [make_max_filter([tap]) for tap in taps[start : start + _TAPS_PER_GRAPH]])
        for start in range(0, len(taps), _TAPS_PER_GRAPH)
    ]
    feature_table = np.array(
        [
            tap_values.ravel()[pixel_indices]
            for tap_graph in tap_graphs
            for tap_values in load_graph(tap_graph).run(input_values)
        ]
    )

    quantized_leaves, scales, shift = quantize_leaves(forest.trees)
    leaves = quantized_leaves[0] * (scales[0, :, None] / 2**shift / LOGIT_SCALE)
    tree_count, split_count = forest.trees.features.shape
    tree_indices = np.arange(tree_count)[:, None]
    path = [np.zeros((tree_count, len(pixel_indices)), np.intp)]
    for _ in range(split_count.bit_length()):
        values = feature_table[splits[tree_indices, path[-1]], np.arange(len(pixel_indices))]
        path.append(2 * path[-1] + 1 + (values > forest.trees.thresholds[tree_indices, path[-1]]))
    leaf_values = leaves[tree_indices, path[-1] - split_count]
    node_means = np.array(
        [np.average(leaf_values, axis=1, weights=nodes == nodes[:, :1]) for nodes in path]
    )
    path_features = np.array([splits[tree_indices[:, 0], nodes[:, 0]] for nodes in path[:-1]])
    contributions = np.bincount(
        path_features.ravel(), np.diff(node_means, axis=0).ravel(), len(taps)
    )
    rounding_error = margin - base_margin - float(leaf_values[:, 0].sum())
    return Attribution(
        margin,
        base_margin,
        float(node_means[0].sum()),
        dict(zip(taps, contributions.tolist(), strict=True)),
        rounding_error,
        map_values,
    )
