"""A reference implementation of a pixel graph: NumPy for feature maps, tl2cgen for trees."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import tl2cgen
from numpy.typing import NDArray
from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

from greenseg._core import LOGIT_SCALE
from greenseg.model_format import graph
from greenseg.model_format.graph import FeatureMap, Forest, Graph, Tap
from greenseg.threads import count_usable_cores

_PAD = 16  # This exceeds NS-GUSL's receptive field radius within one level.


class ReferenceGraph:
    """Runs graphs like `nsgusl`'s, whose forests have one head and no gate."""

    def __init__(self, program: Graph) -> None:
        self._graph = program
        self._planes = program.get_feature_maps()
        self._predictors = {
            plane: _compile_forest(plane) for plane in self._planes if isinstance(plane, Forest)
        }

    def run(self, inputs: list[NDArray]) -> NDArray:
        """Returns the first output. The input sides must be multiples of the coarsest stride."""
        values = dict(
            zip(
                self._graph.inputs,
                (np.pad(m.astype(np.float32), _PAD) for m in inputs),
                strict=True,
            )
        )

        def read_tap(tap: Tap, margin: int = _PAD // 2) -> NDArray:
            padded = values[tap.feature_map]
            top, left = _PAD - margin + tap.dy, _PAD - margin + tap.dx
            return padded[
                top : top + len(padded) - 2 * (_PAD - margin),
                left : left + padded.shape[1] - 2 * (_PAD - margin),
            ]

        def evaluate_node(plane: FeatureMap) -> NDArray:
            shape = [side >> plane.level for side in inputs[0].shape]
            if isinstance(plane, graph.Import):
                return np.floor(cv2.resize(read_tap(Tap(plane.source), 0), shape[::-1]) + 0.5)
            if isinstance(plane, graph.Filter):
                total = np.full([side + _PAD for side in shape], plane.bias, np.float32)
                for tap, weight in plane.weights.items():
                    total += weight * read_tap(tap)
                return np.floor(total / 2**plane.shift)
            if isinstance(plane, graph.Lookup):
                return plane.table[read_tap(plane.tap).astype(int) + 128]
            if isinstance(plane, graph.LocalBinaryPattern):
                center, *neighbors = map(read_tap, plane.taps)
                return (
                    sum((neighbor >= center) << bit for bit, neighbor in enumerate(neighbors)) - 128
                )
            assert isinstance(plane, graph.Head)
            table = np.stack([read_tap(tap, 0) for tap in plane.forest.features], axis=2)
            margins = self._predictors[plane.forest].predict(
                tl2cgen.DMatrix(table.reshape(-1, table.shape[2]))
            )
            return np.round(LOGIT_SCALE * margins.reshape(shape))

        for plane in self._planes:
            if not isinstance(plane, Forest):
                result = evaluate_node(plane).clip(-128, 127).astype(np.float32)
                margin = (len(result) - (len(inputs[0]) >> plane.level)) // 2
                values[plane] = cv2.copyMakeBorder(
                    result, *[_PAD - margin] * 4, cv2.BORDER_REPLICATE
                )
        return read_tap(Tap(self._graph.outputs[0]), 0)


def _compile_forest(forest: Forest) -> tl2cgen.Predictor:
    trees = forest.trees
    tree_count, node_count = trees.features.shape
    builder = ModelBuilder(
        threshold_type="float32",
        leaf_output_type="float32",
        metadata=Metadata(len(forest.features), "kRegressor", False, 1, [1], (1, 1)),
        tree_annotation=TreeAnnotation(tree_count, [0] * tree_count, [0] * tree_count),
        postprocessor=PostProcessorFunc("identity"),
        base_scores=[0.0],
    )
    for features, thresholds, leaves in zip(
        trees.features.tolist(), trees.thresholds.tolist(), trees.leaves, strict=True
    ):
        builder.start_tree()
        for node in range(2 * node_count + 1):
            builder.start_node(node)
            if node < node_count:
                children = {"left_child_key": 2 * node + 1, "right_child_key": 2 * node + 2}
                builder.numerical_test(
                    features[node], thresholds[node], default_left=True, opname="<=", **children
                )
            else:
                builder.leaf(float(leaves[node - node_count, 0]))
            builder.end_node()
        builder.end_tree()
    with tempfile.TemporaryDirectory() as directory:
        library = Path(directory) / "forest.so"
        tl2cgen.export_lib(
            builder.commit(), "gcc", library, {"parallel_comp": 4 * count_usable_cores()}
        )
        return tl2cgen.Predictor(library, nthread=1)
