"""Fits the classifier's two stages: on each nucleus's appearance, then on its neighbors too."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import treelite
import xgboost
from numpy.typing import NDArray

from greenseg import _core
from greenseg.model_format import graph
from greenseg.model_format.graph import Forest, Gate, Graph, Tap, Trees
from greenseg.model_format.model_spec import Classifier
from greenseg.model_format.operations import load_graph
from greenseg.train.boosting.compiler import compile_trees

FOLD_COUNT = 3
_NEIGHBOR_RADIUS_PX = 56  # in working pixels; twice this gains little, and widens a slide's halos
_MAX_DEPTH = 4
_MAX_SAMPLE_COUNT = 100_000


@dataclass(frozen=True)
class ClassSamples:
    """The nuclei of one original or augmented image."""

    poses: NDArray[np.int32]
    appearances: NDArray[np.int8]
    class_indices: NDArray[np.intp]  # -1 for an unlabeled nucleus
    folds: NDArray[np.intp]


def fit_classifier(
    images: Sequence[ClassSamples], class_names: Sequence[str], rng: np.random.Generator
) -> tuple[Classifier, list[NDArray[np.intp]]]:
    """Returns the classifier, and the appearance stage's out-of-fold classes for each image.

    The context stage is fitted to out-of-fold scores, or it would overweight the appearance stage.
    """
    class_count = len(class_names)
    labels = np.concatenate([image.class_indices for image in images])
    folds = np.concatenate([image.folds for image in images])
    appearances = np.vstack([image.appearances for image in images])
    scores = np.zeros((len(appearances), class_count), np.int8)
    for fold in np.unique(folds):
        training_labels = np.where((folds != fold) | (folds == fold).all(), labels, -1)
        fold_stage = _fit_stage(appearances, training_labels, class_count, 90, rng)
        scores[folds == fold] = _predict_scores(fold_stage, appearances[folds == fold])
    image_ends = np.cumsum([len(image.class_indices) for image in images])
    scores_by_image = np.split(scores, image_ends[:-1])
    neighbor_features = [
        _core.compute_neighbor_features(
            image.poses, image.appearances, image_scores, _NEIGHBOR_RADIUS_PX
        )
        for image, image_scores in zip(images, scores_by_image, strict=True)
    ]
    appearance_stage = _fit_stage(appearances, labels, class_count, 90, rng)
    context_features = np.hstack([appearances, scores, np.vstack(neighbor_features)])
    context_stage = _fit_stage(context_features, labels, class_count, 150, rng)
    classifier = Classifier(
        tuple(class_names), _NEIGHBOR_RADIUS_PX, appearance_stage, context_stage
    )
    return classifier, [image_scores.argmax(axis=1) for image_scores in scores_by_image]


def _fit_stage(
    table: NDArray[np.int8],
    labels: NDArray,
    class_count: int,
    round_count: int,
    rng: np.random.Generator,
) -> Graph:
    rows = rng.permutation(np.flatnonzero(labels >= 0))[:_MAX_SAMPLE_COUNT]
    # The weights balance the classes halfway, which approximately maximizes their mean F1.
    weights = (np.bincount(labels[rows]).clip(1) * class_count / len(rows))[labels[rows]] ** -0.5
    # The number of patients limits the accuracy, so the trees are strongly regularized.
    regularization = np.clip(len(rows) / 3000, 0.2, 15)
    parameters = {
        "objective": "multi:softprob",
        "num_class": class_count,
        "base_score": 0,
        "max_depth": _MAX_DEPTH,
        "max_bin": 32,
        "eta": 17 / round_count,
        "colsample_bytree": 0.2,
        "min_child_weight": regularization,
        "lambda": 3 * regularization + 2,
    }
    matrix = xgboost.QuantileDMatrix(table[rows], labels[rows], weight=weights, max_bin=32)
    booster = xgboost.train(parameters, matrix, round_count)
    trees = compile_trees(treelite.frontend.from_xgboost(booster), _MAX_DEPTH)
    inputs = graph.make_inputs(table.shape[1])
    pass_ = graph.Pass(0)
    taps = [Tap(pass_.import_map(input_map)) for input_map in inputs]
    zero = pass_.make_constant(0)

    def make_head(class_index: int) -> graph.FeatureMap:
        subset = slice(class_index, None, class_count)
        class_trees = Trees(
            trees.features[subset], trees.thresholds[subset], trees.leaves[subset, :, :1]
        )
        return Forest(pass_, class_trees, taps, [zero], Gate(zero)).heads[0]

    return Graph(inputs, [*map(make_head, range(class_count))])


def _predict_scores(stage: Graph, table: NDArray[np.int8]) -> NDArray[np.int8]:
    return np.vstack(load_graph(stage).run(list(np.ascontiguousarray(table.T)[:, None]))).T
