"""Compiles treelite's trees to the core's vector form: complete trees with int8 thresholds."""

import numpy as np
import treelite

from greenseg.model_format.graph import Trees

_LESS_THAN = 2  # treelite's code for the comparison operator that XGBoost uses


def compile_trees(model: treelite.Model, max_depth: int) -> Trees:
    """Returns the trees of a booster that was fitted to int8 features.

    The caller must apply the booster's base score.
    """
    head_count = int(model.get_header_accessor().get_field("num_target")[0])
    head_by_tree = model.get_header_accessor().get_field("target_id")
    node_count = 2**max_depth - 1
    features = np.zeros((model.num_tree, node_count), np.int64)
    thresholds = np.zeros((model.num_tree, node_count), np.int8)
    leaves = np.zeros((model.num_tree, node_count + 1, head_count))
    for tree_index in range(model.num_tree):
        get_field = model.get_tree_accessor(tree_index).get_field
        left, right = get_field("cleft"), get_field("cright")
        split_features = get_field("split_index")
        operators = get_field("cmp")[left >= 0]
        if (operators != _LESS_THAN).any():
            raise ValueError(
                f"tree {tree_index} has the comparison operators {np.unique(operators).tolist()}, "
                f"expected only {_LESS_THAN} (less than)"
            )
        max_left_values = np.ceil(get_field("threshold")) - 1
        # A leaf above the last level is replicated downward, so all paths have the same length.
        nodes = np.array([0])
        for level_start in 2 ** np.arange(max_depth) - 1:
            is_split = left[nodes] >= 0
            level = slice(level_start, 2 * level_start + 1)
            features[tree_index, level] = np.where(
                is_split, split_features[nodes], max(split_features[0], 0)
            )
            thresholds[tree_index, level] = np.where(
                is_split, max_left_values[nodes].clip(-128, 127), 127
            )
            left_children = np.where(max_left_values[nodes] < -128, right[nodes], left[nodes])
            nodes = np.where(is_split, [left_children, right[nodes]], nodes).T.ravel()
        if (left[nodes] >= 0).any():
            raise ValueError(
                f"tree {tree_index} is deeper than {max_depth} levels, the limit set by `max_depth`"
            )
        if len(leaf_vectors := get_field("leaf_vector")):
            starts = get_field("leaf_vector_begin")[nodes].astype(np.int64)
            leaves[tree_index] = leaf_vectors[starts[:, None] + np.arange(head_count)]
        else:
            leaves[tree_index, :, head_by_tree[tree_index]] = get_field("leaf_value")[nodes]
    return Trees(features, thresholds, leaves)
