"""The common parts of the RFT and the DFT: the threshold scan, and joint selection on two sets."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from greenseg.train.features import _scan
from greenseg.train.features.validation import validate_table, validate_targets

_LANE_COUNT = 8
FeatureLoss = Callable[[NDArray[np.int8], NDArray, NDArray], NDArray[np.float64]]
Self = TypeVar("Self", bound="Selector")


def compute_binned_sums(features: NDArray[np.int8], values: NDArray) -> NDArray[np.float64]:
    """Returns [value, feature, bin] sums of [value, sample], over 64 equal bins of each feature."""
    sums = []
    for start in range(0, len(values), _LANE_COUNT):
        group = values[start : start + _LANE_COUNT]
        lanes = np.zeros((values.shape[1], _LANE_COUNT), np.float32)
        lanes[:, : len(group)] = group.T
        sums.append(np.moveaxis(_scan.compute_histograms(features, lanes), 2, 0)[: len(group)])
    return np.concatenate(sums, dtype=np.float64)


def compute_split_sums(features: NDArray[np.int8], values: NDArray) -> tuple[NDArray, NDArray]:
    """Returns the [value, feature, threshold] sums on the left and the right of each threshold."""
    left = compute_binned_sums(features, values).cumsum(axis=2)
    return left, left[..., -1:] - left


def rank_features_jointly(
    compute_loss: FeatureLoss, features: NDArray[np.int8], targets: NDArray, weights: NDArray
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Returns the features from best to worst, and their [set, feature] losses.

    The first half of the samples is the training set and the second the validation set. A feature
    is ordered by the worse of its two ranks, so one that fits a single set by chance ranks low.
    """
    half_count = len(weights) // 2
    losses = np.array(
        [
            compute_loss(features[:, subset], targets[..., subset], weights[subset])
            for subset in (slice(half_count), slice(half_count, None))
        ]
    )
    ranks = losses.argsort(kind="stable").argsort()
    return np.lexsort((ranks.min(axis=0), ranks.max(axis=0))), losses


class Selector:
    """Selects the `count` features that rank best in both a training and a validation set.

    These are the first and the second half of the samples, so shuffle samples that are sorted by
    their target. Each feature is evaluated at 63 thresholds, evenly spaced over its range.
    """

    def __init__(self, count: int) -> None:
        self.count = count

    @staticmethod
    def compute_loss(
        features: NDArray[np.int8], targets: NDArray, weights: NDArray
    ) -> NDArray[np.float64]:
        raise NotImplementedError

    def fit(self: Self, X: ArrayLike, y: ArrayLike) -> Self:
        table = validate_table(X)
        targets = validate_targets(y, len(table))
        if table.dtype != np.int8:  # The core's feature maps already span the int8 range.
            values = table.astype(np.float64) - table.min(axis=0)
            table = (values * (255.99 / values.max(axis=0).clip(1e-300)) // 1 - 128).astype(np.int8)
        self.ranking_, self.losses_ = rank_features_jointly(
            self.compute_loss, table.T, targets, np.ones(len(table))
        )
        self.selected_ = self.ranking_[: self.count]
        return self

    def transform(self, X: ArrayLike) -> NDArray:
        return validate_table(X, len(self.ranking_))[:, self.selected_]
