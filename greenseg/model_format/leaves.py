"""Quantizes a forest's leaves to the int8 values that the core sums."""

import numpy as np
from numpy.typing import NDArray

from greenseg._core import LOGIT_SCALE
from greenseg.model_format.graph import Trees

_MAX_LEAF_SHIFT = 8  # sums are in 1/256 of an int8 level, which is 1/4096 of a unit of log-odds


def quantize_leaves(trees: Trees) -> tuple[NDArray[np.int8], NDArray[np.int8], int]:
    """Returns int8 leaves [head, tree, leaf], integer scales [head, tree] and the sum's shift."""
    if trees.quantized:  # Quantizing a model file's leaves again could change them.
        return trees.quantized
    levels = trees.leaves.transpose(2, 0, 1) * LOGIT_SCALE
    max_levels = np.abs(levels).max(axis=2, initial=0)
    shift = _MAX_LEAF_SHIFT
    while shift > 0 and max_levels.max(initial=0) * 2**shift > 127 * 127:
        shift -= 1
    scales = np.ceil(max_levels * 2**shift / 127).clip(1, 127)
    leaves = np.round(levels * 2**shift / scales[..., None]).clip(-127, 127)
    return leaves.astype(np.int8), scales.astype(np.int8), shift


def compute_rounding_bound(trees: Trees) -> NDArray[np.float64]:
    """Returns each head's maximum error against the booster, in log-odds, ignoring saturation."""
    _, scales, shift = quantize_leaves(trees)
    return (scales.sum(axis=1, dtype=np.int64) / 2 / 2**shift + 0.5) / LOGIT_SCALE
