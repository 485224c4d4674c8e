"""Selects the feature maps that a forest may read, by their importance per unit of run time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from greenseg._core import LOGIT_SCALE
from greenseg.model_format import graph
from greenseg.model_format.graph import FeatureMap, Tap
from greenseg.train.boosting.forests import BoostingConfig, fit_forest, predict_margins
from greenseg.train.boosting.losses import Loss, compute_total_loss
from greenseg.train.features.sampling import Samples

_PILOT_CONFIG = BoostingConfig(
    24, learning_rate=0.6, trees_per_round=24, samples_per_round=50_000, features_per_round=192
)
_RETAINED_COST_FRACTION = 0.75  # per round
_OVERHEAD_TAPS = 3  # the fixed cost of computing a feature map and of reading it in a forest


def estimate_cost(feature_map: FeatureMap) -> float:
    """Returns the approximate number of taps that are read per working pixel."""
    tap_count = len(feature_map.get_sources())
    if isinstance(feature_map, graph.Import) and feature_map.source.level != feature_map.level:
        tap_count = 8
    return (_OVERHEAD_TAPS + tap_count) / 4**feature_map.level


def select_within_budget(
    taps: list[Tap],
    samples: Samples,
    bases: list[FeatureMap],
    losses: Sequence[Loss],
    precomputed_maps: set[FeatureMap],
    budget: float,
    rng: np.random.Generator,
) -> list[Tap]:
    """Returns the taps on the feature maps that fit `budget`, in units of `estimate_cost`.

    Each round fits a pilot forest and removes the feature maps with the lowest importance per cost.
    There are several rounds so that one of two redundant feature maps is retained.
    """
    dependencies = {
        tap.feature_map: graph.get_dependencies([tap.feature_map]) - precomputed_maps
        for tap in taps
    }

    def compute_total_cost(feature_maps: list[FeatureMap]) -> float:
        required_maps = set().union(*(dependencies[feature_map] for feature_map in feature_maps))
        return sum(map(estimate_cost, required_maps))

    candidates = [feature_map for feature_map in dependencies if feature_map not in bases]
    scores = dict.fromkeys(candidates, 0.0)
    while (total_cost := compute_total_cost(candidates)) > budget:
        rows = [
            row
            for row, tap in enumerate(taps)
            if tap.feature_map in candidates or tap.feature_map in bases
        ]
        taps = [taps[row] for row in rows]
        samples = replace(samples, features=samples.features[rows])
        importances = _measure_importances(taps, samples, bases, losses, rng)
        for feature_map, importance in importances.items():
            scores[feature_map] = importance + 0.5 * scores[feature_map]
        reference_counts = Counter(
            dependency for candidate in candidates for dependency in dependencies[candidate]
        )
        while compute_total_cost(candidates) > max(budget, _RETAINED_COST_FRACTION * total_cost):
            amortized_costs = {
                candidate: sum(
                    estimate_cost(dependency) / reference_counts[dependency]
                    for dependency in dependencies[candidate]
                )
                for candidate in candidates
            }
            worst = min(
                candidates, key=lambda candidate: scores[candidate] / amortized_costs[candidate]
            )
            candidates.remove(worst)
            reference_counts.subtract(dependencies[worst])
    return [tap for tap in taps if tap.feature_map in candidates or tap.feature_map in bases]


def _measure_importances(
    taps: list[Tap],
    samples: Samples,
    bases: list[FeatureMap],
    losses: Sequence[Loss],
    rng: np.random.Generator,
) -> dict[FeatureMap, float]:
    """Returns the increase in loss when each feature map's values are permuted among samples."""
    trees = fit_forest([samples], taps, bases, losses, _PILOT_CONFIG, rng).trees
    used_rows = np.unique(trees.features)
    features = samples.features[:, ::3].copy()
    targets = samples.targets[:, ::3]
    weights = samples.weights[:, ::3]
    base_rows = [taps.index(Tap(base)) for base in bases]

    def compute_loss() -> float:
        margins = predict_margins(trees, features, base_rows) / np.float32(LOGIT_SCALE)
        return compute_total_loss(losses, margins, targets, weights)

    baseline_loss = compute_loss()
    importances = {tap.feature_map: 0.0 for tap in taps if tap.feature_map not in bases}
    for feature_map in importances:
        if rows := [row for row in used_rows if taps[row].feature_map is feature_map]:
            original_values = features[rows]
            features[rows] = np.roll(original_values, original_values.shape[1] // 2, axis=1)
            importances[feature_map] = max(compute_loss() - baseline_loss, 0)
            features[rows] = original_values
    return importances
