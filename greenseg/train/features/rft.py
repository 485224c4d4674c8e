"""The Relevant Feature Test, which scores a feature by the regression error after one split."""

import numpy as np
from numpy.typing import NDArray

from greenseg.train.features.selection import Selector, compute_split_sums


def compute_rft_loss(
    features: NDArray[np.int8], targets: NDArray, weights: NDArray
) -> NDArray[np.float64]:
    """Returns the weighted mean squared error of each feature's best split, summed over targets.

    `features` is [feature, sample] and `targets` is [sample] or [target, sample].
    """
    targets = np.atleast_2d(targets)
    centered = targets - np.average(targets, axis=1, weights=weights)[:, None]
    total_weight = weights.sum(dtype=np.float64)
    explained_squares = sum(
        (side[1:] ** 2).sum(axis=0) / side[0].clip(1e-9 * total_weight)
        for side in compute_split_sums(features, np.vstack([weights, centered * weights]))
    )
    total_squares = (centered**2 * weights).sum(dtype=np.float64)
    return (total_squares - np.max(explained_squares, axis=1)) / total_weight


class RFT(Selector):
    """Selects features for a regression."""

    compute_loss = staticmethod(compute_rft_loss)
