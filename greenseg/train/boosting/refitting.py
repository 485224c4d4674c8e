"""Refits all leaves of a forest jointly, whereas boosting fits one tree's leaves at a time.

With the splits fixed, this is a convex fit of a linear model with one feature for each leaf.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import csr_array

from greenseg._core import LOGIT_SCALE
from greenseg.model_format.graph import Trees
from greenseg.train.boosting.losses import Loss, compute_head_derivatives, compute_total_loss
from greenseg.train.features.sampling import Samples

_TARGET_SAMPLE_COUNT = 600_000
_CHUNK_SIZE = 20_000
_MAX_EVALUATION_COUNT = 30
_RIDGE = 40  # the regularization toward the boosted leaf values, in samples


def refit_leaves(
    trees: Trees,
    shards: Sequence[Samples],
    base_rows: list[int],
    offsets: NDArray,
    losses: Sequence[Loss],
) -> Trees:
    """Returns the trees with new leaf values. `offsets` is [head, labeled image]."""
    shard_arrays = []
    sample_count = 0
    for shard in shards:
        bases = (
            shard.features[base_rows] / np.float32(LOGIT_SCALE) + offsets[:, shard.image_indices]
        )
        shard_arrays.append(
            (_find_leaf_indices(trees, shard.features), bases, shard.targets, shard.weights)
        )
        sample_count += len(shard.image_indices)
        if sample_count >= _TARGET_SAMPLE_COUNT:
            break
    leaf_indices, bases, targets, weights = map(np.hstack, zip(*shard_arrays, strict=True))
    weights /= weights[0].mean() + 1e-9
    leaf_indices = np.ascontiguousarray(leaf_indices.T)
    initial_leaves = trees.leaves.reshape(-1, len(losses)).astype(np.float32)

    def compute_loss_and_derivatives(leaves: NDArray) -> tuple[float, NDArray, NDArray]:
        """Returns the loss, and its gradient and hessian for each leaf."""
        total_loss = 0.0
        derivatives = np.zeros((len(initial_leaves), 2 * len(losses)))
        for start in range(0, sample_count, _CHUNK_SIZE):
            chunk = slice(start, start + _CHUNK_SIZE)
            indicators = _make_indicator_matrix(leaf_indices[chunk], trees.leaves.shape[1])
            margins = bases[:, chunk] + (indicators @ leaves).T
            loss_arguments = losses, margins, targets[:, chunk], weights[:, chunk]
            total_loss += compute_total_loss(*loss_arguments)
            derivatives += indicators.T @ np.vstack(compute_head_derivatives(*loss_arguments)).T
        return total_loss, derivatives[:, : len(losses)], derivatives[:, len(losses) :]

    # This diagonal preconditioner gives every leaf's loss the same curvature.
    scales = (compute_loss_and_derivatives(initial_leaves)[2] + _RIDGE) ** -0.5

    def evaluate_objective(steps: NDArray) -> tuple[float, NDArray]:
        delta = steps.reshape(initial_leaves.shape) * scales
        loss, gradients, _ = compute_loss_and_derivatives(initial_leaves + delta.astype(np.float32))
        return loss + _RIDGE / 2 * (delta**2).sum(), ((gradients + _RIDGE * delta) * scales).ravel()

    solution = minimize(
        evaluate_objective,
        np.zeros(initial_leaves.size),
        method="L-BFGS-B",
        jac=True,
        options={"maxfun": _MAX_EVALUATION_COUNT},
    )
    leaves = initial_leaves + solution.x.reshape(initial_leaves.shape) * scales
    return Trees(trees.features, trees.thresholds, leaves.reshape(trees.leaves.shape))


def _find_leaf_indices(trees: Trees, features: NDArray[np.int8]) -> NDArray[np.uint8]:
    """Returns the [tree, sample] leaf indices for a [feature, sample] table."""
    node_count = trees.features.shape[1]
    node_indices = np.zeros((len(trees.features), features.shape[1]), np.uint8)
    for nodes, splits, thresholds in zip(
        node_indices, trees.features, trees.thresholds, strict=True
    ):
        for index in range(node_count):
            child_offsets = np.uint8(index + 1) + (features[splits[index]] > thresholds[index])
            # A multiplication by the mask is branch-free, unlike np.where, in this hot loop.
            nodes += (nodes == index) * child_offsets
    return node_indices - np.uint8(node_count)


def _make_indicator_matrix(leaf_indices: NDArray[np.uint8], leaves_per_tree: int) -> csr_array:
    """Returns the one-hot [sample, leaf of any tree] encoding of [sample, tree] leaf indices."""
    sample_count, tree_count = leaf_indices.shape
    columns = (leaf_indices + leaves_per_tree * np.arange(tree_count, dtype=np.int32)).ravel()
    row_starts = np.arange(0, len(columns) + 1, tree_count, dtype=np.int32)
    shape = (sample_count, tree_count * leaves_per_tree)
    return csr_array((np.ones(len(columns), np.float32), columns, row_starts), shape)
