"""The Least-squares Normal Transform, whose features are linear fits of the targets."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import xgboost
from numpy.typing import ArrayLike, NDArray

from greenseg.model_format.graph import FeatureMap, Tap, make_filter_bank
from greenseg.train.features.validation import validate_table, validate_targets

_OUTPUT_STD = 32  # the standard deviation that each new feature is scaled to, in int8 levels
_RIDGE = 1.0  # equivalent to noise of this variance on each feature, in int8 levels
_STUMP_COUNT = 48  # in each booster that selects a subset
_FEATURE_FRACTION = 0.12  # of all features, which each such booster is given
_SUBSET_SAMPLE_COUNT = 20_000


class _Regression:
    """Weighted least squares on any subset of the rows of a [feature, sample] table."""

    def __init__(self, features: NDArray, weights: NDArray, ridge: float | NDArray) -> None:
        normalized_weights = (weights / weights.sum()).astype(np.float32)
        self._sqrt_weights = np.sqrt(normalized_weights)
        self._centered = features.astype(np.float32)
        self.means = self._centered @ normalized_weights
        self._centered -= self.means[:, None]
        self._centered *= self._sqrt_weights
        self.covariance = (self._centered @ self._centered.T).astype(np.float64)
        self.covariance += ridge * np.eye(len(features))

    def compute_cross_covariance(self, target: NDArray) -> NDArray[np.float64]:
        weighted_target = (target * self._sqrt_weights).astype(np.float32)
        return (self._centered @ weighted_target).astype(np.float64)

    def solve_subset(self, cross_covariance: NDArray, subset: NDArray) -> NDArray[np.float64]:
        """Returns a coefficient for every feature, which is zero outside `subset`."""
        coefficients = np.zeros(len(cross_covariance))
        coefficients[subset] = np.linalg.solve(
            self.covariance[np.ix_(subset, subset)], cross_covariance[subset]
        )
        return coefficients


def fit_lnt_maps(
    taps: list[Tap], features: NDArray[np.int8], targets: NDArray, weights: NDArray, tap_count: int
) -> list[FeatureMap]:
    """Returns one feature map for each target, on `tap_count` taps chosen by forward selection.

    `features` is [tap, sample] and `targets` is [target, sample].
    """
    regression = _Regression(features, weights, _RIDGE)
    feature_maps = []
    for cross_covariance in map(regression.compute_cross_covariance, targets):
        subset = _select_features(
            regression.covariance, cross_covariance, min(tap_count, len(taps))
        )
        coefficients = regression.solve_subset(cross_covariance, np.array(subset))
        if (explained_variance := coefficients @ cross_covariance) > 0:
            feature_maps += _make_standardized_maps(
                taps, coefficients[None], np.sqrt([explained_variance]), regression.means
            )
    return feature_maps


def _make_standardized_maps(
    taps: list[Tap], coefficients: NDArray, deviations: NDArray, means: NDArray
) -> list[FeatureMap]:
    kernels = coefficients * (_OUTPUT_STD / deviations.clip(1e-9))[:, None]
    return make_filter_bank(taps, kernels, -kernels @ means)


class LNT:
    """NS-GUSL's feature generation: `count` new features, each a linear fit of y to a few of X's.

    A booster of depth-1 trees selects a subset of the features. The subset gives one kernel of each
    size from 2 to half the subset's size, and boosters are fitted until there are enough kernels.
    """

    def __init__(self, count: int, seed: int = 0) -> None:
        self.count = count
        self.seed = seed

    def fit(self, X: ArrayLike, y: ArrayLike) -> "LNT":
        table = validate_table(X)
        rng = np.random.default_rng(self.seed)
        target = validate_targets(y, len(table)).astype(np.float64)
        deviations = table[:_SUBSET_SAMPLE_COUNT].std(axis=0)
        ridge = _RIDGE if table.dtype == np.int8 else 1e-6 * deviations**2 + 1e-30
        regression = _Regression(table.T, np.ones(len(table)), ridge)
        cross_covariance = regression.compute_cross_covariance(target - target.mean())
        rows = rng.permutation(len(table))[:_SUBSET_SAMPLE_COUNT]
        subsets = islice(_generate_subsets(table[rows], target[rows], rng), self.count)
        self.weights_ = np.array(
            [regression.solve_subset(cross_covariance, subset) for subset in subsets]
        )
        self.intercepts_ = target.mean() - self.weights_ @ regression.means
        self._deviations = np.sqrt((self.weights_ @ cross_covariance).clip(0))
        self._means = regression.means
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        return validate_table(X, self.weights_.shape[1]) @ self.weights_.T + self.intercepts_

    def make_feature_maps(self, taps: list[Tap]) -> list[FeatureMap]:
        """Returns the new features as filters on `taps`, which correspond to the columns of X."""
        return _make_standardized_maps(taps, self.weights_, self._deviations, self._means)


def _generate_subsets(
    table: NDArray, target: NDArray, rng: np.random.Generator
) -> Iterator[NDArray]:
    feature_count = table.shape[1]
    while True:
        columns = rng.permutation(feature_count)[: max(int(_FEATURE_FRACTION * feature_count), 16)]
        matrix = xgboost.QuantileDMatrix(table[:, columns], target, max_bin=32)
        parameters = {"max_depth": 1, "eta": 0.3, "max_bin": 32, "colsample_bynode": 0.5}
        booster = xgboost.train(parameters | {"seed": rng.integers(2**31)}, matrix, _STUMP_COUNT)
        used_indices = [int(name[1:]) for name in booster.get_score()]
        subset = columns[used_indices if len(used_indices) >= 2 else slice(2)]
        for size in range(2, max(len(subset) // 2, 2) + 1):
            yield rng.permutation(subset)[:size]


def _select_features(covariance: NDArray, cross_covariance: NDArray, count: int) -> list[int]:
    """Runs forward selection as a pivoted Cholesky factorization.

    Each step adds the feature that explains the most residual variance.
    """
    cross_covariance = cross_covariance.copy()
    residual_variances = covariance.diagonal().copy()
    factors = np.zeros((count, len(cross_covariance)))
    selected: list[int] = []
    for step in range(count):
        gains = cross_covariance**2 / residual_variances.clip(1e-9)
        gains[selected] = -1
        pivot = int(gains.argmax())
        selected.append(pivot)
        norm = np.sqrt(residual_variances[pivot])
        factors[step] = (covariance[pivot] - factors[:, pivot] @ factors) / norm
        cross_covariance -= factors[step] * cross_covariance[pivot] / norm
        residual_variances -= factors[step] ** 2
    return selected
