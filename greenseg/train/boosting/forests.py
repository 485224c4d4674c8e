"""Fits one forest with XGBoost, in rounds that each use new samples and new features.

A tree of 16 leaves needs far fewer samples than a forest of hundreds does, and reads few of the
candidate features. So each round computes the current margins with the core, oversamples the
mispredicted samples, selects features for the residuals with the RFT, and adds a few trees. Every
tree has an output for each head.

Annotators differ in the faintest nucleus that they label and in how tight their outlines are. Each
labeled image therefore has a separate offset on each head while the trees are fitted. Without it,
trees learn to identify the image from its colors. The offsets have zero mean and are discarded.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import treelite
import xgboost
from numpy.typing import NDArray
from tqdm import tqdm

from greenseg._core import LOGIT_SCALE
from greenseg.model_format import graph
from greenseg.model_format.graph import FeatureMap, Forest, Gate, Graph, Tap, Trees
from greenseg.model_format.operations import load_graph
from greenseg.train.boosting.compiler import compile_trees
from greenseg.train.boosting.losses import Loss, compute_head_derivatives, compute_residuals
from greenseg.train.boosting.refitting import refit_leaves
from greenseg.train.features.rft import compute_rft_loss
from greenseg.train.features.sampling import Samples, sample_by_priority
from greenseg.train.features.selection import rank_features_jointly

_BIN_COUNT = 64
_MAX_RFT_SAMPLE_COUNT = 24_000
_MAX_SKETCH_SAMPLE_COUNT = 3_000


@dataclass(frozen=True)
class BoostingConfig:
    tree_count: int
    learning_rate: float = 0.3
    max_depth: int = 4
    trees_per_round: int = 12
    samples_per_round: int = 100_000
    features_per_round: int = 128
    per_image_offsets: bool = True  # Each labeled image has a separate offset on each head.
    refit: bool = False  # All leaves are refitted jointly at the end, which needs many images.

    def scale_sample_count(self, factor: float) -> "BoostingConfig":
        return replace(self, samples_per_round=round(factor * self.samples_per_round))


def make_refit_config(tree_count: int, learning_rate: float) -> BoostingConfig:
    """Returns a configuration as accurate as plain boosting with about twice the trees."""
    return BoostingConfig(tree_count, learning_rate, trees_per_round=6, refit=True)


def fit_forest(
    shards: Sequence[Samples],
    taps: list[Tap],
    bases: list[FeatureMap],
    losses: Sequence[Loss],
    config: BoostingConfig,
    rng: np.random.Generator,
    gate: Gate | None = None,
    progress_label: str | None = None,
) -> Forest:
    """Fits a forest with one head for each base.

    `taps` are the features of `shards`, and must include each base at offset (0, 0).
    """
    base_rows = [taps.index(Tap(base)) for base in bases]
    node_count = 2**config.max_depth - 1
    trees = Trees(
        np.zeros((0, node_count), np.int64),
        np.zeros((0, node_count), np.int8),
        np.zeros((0, node_count + 1, len(bases))),
    )
    feature_usage = np.zeros(len(taps))
    image_count = 1 + max(shard.image_indices.max(initial=0) for shard in shards)
    offsets = np.zeros((len(bases), image_count), np.float32)
    with tqdm(
        total=config.tree_count,
        desc=progress_label,
        unit="tree",
        disable=None if progress_label else True,
    ) as progress_bar:
        for round_index, fitted_count in enumerate(
            range(0, config.tree_count, config.trees_per_round)
        ):
            shard = shards[round_index % len(shards)]
            margins = (
                predict_margins(trees, shard.features, base_rows).astype(np.float32) / LOGIT_SCALE
            )
            if config.per_image_offsets:
                offsets += _compute_offset_update(offsets, margins, shard, losses)
            margins += offsets[:, shard.image_indices]
            gradients, hessians = compute_head_derivatives(
                losses, margins, shard.targets, shard.weights
            )
            priority = np.sqrt((gradients**2 + 0.1 * hessians**2).sum(axis=0))
            rows, sampling_weights = sample_by_priority(priority, config.samples_per_round, rng)
            if len(rows) < 2:
                raise ValueError(
                    f"the labels yield {len(rows)} training samples, expected at least 2; "
                    "label more nuclei"
                )
            sampling_weights /= (shard.weights[0, rows] * sampling_weights).mean() + 1e-9

            subset = slice(None, None, -(-len(rows) // _MAX_RFT_SAMPLE_COUNT))
            residuals, residual_weights = compute_residuals(
                gradients[:, rows[subset]] * sampling_weights[subset],
                hessians[:, rows[subset]] * sampling_weights[subset],
            )
            ranking, _ = rank_features_jointly(
                compute_rft_loss,
                shard.features.take(rows[subset], axis=1),
                residuals,
                residual_weights,
            )
            columns = _choose_features(ranking, feature_usage, config.features_per_round, rng)

            tree_count = min(config.trees_per_round, config.tree_count - fitted_count)
            round_samples = Samples(
                shard.features[columns].take(rows, axis=1),
                shard.targets[:, rows],
                shard.weights[:, rows] * sampling_weights,
                shard.image_indices[rows],
            )
            # The learning rate decays in the last rounds, so that the fit converges.
            decay = min(1, 0.35 + 1.6 * (1 - fitted_count / config.tree_count))
            learning_rate = config.learning_rate * decay
            booster = _train_booster(
                round_samples, margins[:, rows], losses, config.max_depth, learning_rate, tree_count
            )
            new_trees = compile_trees(treelite.frontend.from_xgboost(booster), config.max_depth)
            split_features = columns[new_trees.features]
            trees += Trees(split_features, new_trees.thresholds, new_trees.leaves)
            split_counts = np.bincount(split_features.ravel(), minlength=len(taps))
            feature_usage = 0.75 * feature_usage + split_counts
            progress_bar.update(tree_count)
    if config.refit:
        trees = refit_leaves(trees, shards, base_rows, offsets, losses)
    return Forest(bases[0].pass_, trees, taps, bases, gate or Gate(bases[0]))


def fit_plain_forest(
    taps: list[Tap],
    features: NDArray[np.int8],
    target: NDArray,
    tree_count: int,
    parameters: dict[str, object],
    weights: NDArray | None = None,
) -> Forest:
    """Fits one XGBoost model, logistic by default, to a fixed [tap, sample] table."""
    table = np.ascontiguousarray(features.T)
    defaults = {"objective": "reg:logistic", "base_score": 0.5, "max_bin": _BIN_COUNT}
    parameters = defaults | parameters
    booster = xgboost.train(parameters, _make_binned_matrix(table, target, weights), tree_count)
    trees = compile_trees(
        treelite.frontend.from_xgboost(booster), int(str(parameters["max_depth"]))
    )
    zero = taps[0].feature_map.pass_.make_constant(0)
    return Forest(zero.pass_, trees, taps, [zero], Gate(zero))


def _make_binned_matrix(
    table: NDArray, targets: NDArray, weights: NDArray | None = None
) -> xgboost.QuantileDMatrix:
    stride = 1 + len(table) // _MAX_SKETCH_SAMPLE_COUNT
    sketch = xgboost.QuantileDMatrix(table[::stride], max_bin=_BIN_COUNT)
    return xgboost.QuantileDMatrix(table, targets, weight=weights, max_bin=_BIN_COUNT, ref=sketch)


def predict_margins(
    trees: Trees, features: NDArray[np.int8], base_rows: list[int]
) -> NDArray[np.int8]:
    """Returns the core's [head, sample] outputs for a [feature, sample] table."""
    rows, compact_indices = np.unique(np.append(trees.features, base_rows), return_inverse=True)
    split_indices, base_indices = np.split(compact_indices, [trees.features.size])
    inputs = graph.make_inputs(len(rows))
    pass_ = graph.Pass(0)
    feature_maps = [pass_.import_map(input_map) for input_map in inputs]
    compact_trees = Trees(
        split_indices.reshape(trees.features.shape), trees.thresholds, trees.leaves
    )
    taps = [Tap(feature_map) for feature_map in feature_maps]
    bases = [feature_maps[index] for index in base_indices]
    forest = Forest(pass_, compact_trees, taps, bases, Gate(feature_maps[0]))
    input_values = [features[row : row + 1] for row in rows]
    return np.vstack(load_graph(Graph(inputs, forest.heads)).run(input_values))


def _compute_offset_update(
    offsets: NDArray, margins: NDArray, shard: Samples, losses: Sequence[Loss]
) -> NDArray:
    """Returns a damped Newton step on the [head, image] offsets that keeps their mean at zero."""
    gradients, hessians = (
        np.array([np.bincount(shard.image_indices, head, offsets.shape[1]) for head in derivative])
        for derivative in compute_head_derivatives(
            losses, margins + offsets[:, shard.image_indices], shard.targets, shard.weights
        )
    )
    ridge = 0.02 * hessians.mean(axis=1, keepdims=True) + 1e-9
    step = (-0.7 * (gradients + ridge * offsets) / (hessians + ridge)).clip(-1, 1)
    return step - step.mean(axis=1, keepdims=True)


def _choose_features(
    ranking: NDArray[np.intp], feature_usage: NDArray, count: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Returns the RFT's top features, the recently most used ones, and a rank-weighted sample.

    The RFT scores one feature at a time; the other two groups admit features that interact.
    """
    frequent_count = min(count * 3 // 8, np.count_nonzero(feature_usage))
    frequent = np.argsort(-feature_usage, kind="stable")[:frequent_count]
    random_keys = rng.random(len(ranking)) * (np.arange(len(ranking)) + count)
    merged = np.concatenate([ranking[: count // 5], frequent, ranking[np.argsort(random_keys)]])
    return np.sort(merged[np.sort(np.unique(merged, return_index=True)[1])[:count]])


def _train_booster(
    samples: Samples,
    margins: NDArray,
    losses: Sequence[Loss],
    max_depth: int,
    learning_rate: float,
    tree_count: int,
) -> xgboost.Booster:
    table = np.ascontiguousarray(samples.features.T)
    matrix = _make_binned_matrix(table, samples.targets.T)

    def evaluate_objective(added_margins: NDArray, _: xgboost.DMatrix) -> tuple[NDArray, NDArray]:
        total_margins = margins + added_margins.reshape(len(table), -1).T
        gradients, hessians = compute_head_derivatives(
            losses, total_margins, samples.targets, samples.weights
        )
        return gradients.T, hessians.T

    parameters = {
        "max_depth": max_depth,
        "max_bin": _BIN_COUNT,
        "eta": learning_rate,
        "lambda": 20,
        "min_child_weight": 2,
        "base_score": 0,
        "multi_strategy": "multi_output_tree",
    }
    return xgboost.train(parameters, matrix, tree_count, obj=evaluate_objective)
