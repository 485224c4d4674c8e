import numpy as np
import pytest

from greenseg._core import LOGIT_SCALE
from greenseg.model_format import graph
from greenseg.model_format.graph import Pass, Tap, Trees, make_filter
from greenseg.train.boosting import refitting
from greenseg.train.boosting.forests import BoostingConfig, fit_forest, predict_margins
from greenseg.train.boosting.losses import Loss
from greenseg.train.boosting.pruning import select_within_budget
from greenseg.train.features.sampling import Samples


def make_samples(features, target, image_indices=0):
    table = np.vstack([np.zeros_like(target), *features]).astype(np.int8)
    targets = target[None].astype(np.float32)
    return Samples(
        table, targets, np.ones_like(targets), np.zeros(len(target), int) + image_indices
    )


def test_per_image_offset_is_not_learned_from_image_identifying_feature():
    rng = np.random.default_rng(0)
    pass_ = Pass(0)
    signal = rng.integers(-50, 50, 20_000)
    image_indices = rng.integers(0, 2, 20_000)
    samples = make_samples(
        [signal, 90 * image_indices], signal / 50 + (image_indices - 0.5), image_indices
    )
    feature_maps = [pass_.import_map(feature_map) for feature_map in graph.make_inputs(3)]
    taps = [*map(Tap, feature_maps)]
    config = BoostingConfig(48, trees_per_round=4)
    trees = fit_forest([samples], taps, feature_maps[:1], [Loss(huber_delta=9)], config, rng).trees
    error = predict_margins(trees, samples.features, [0])[0] / LOGIT_SCALE - signal / 50
    assert np.abs(error).mean() < 0.2  # Learning the offset would give an error of 0.5.


def test_pruning_selects_cheaper_of_two_redundant_maps_and_drops_noise():
    rng = np.random.default_rng(0)
    pass_ = Pass(0)
    inputs = graph.make_inputs(4)
    base, cheap, expensive_input, noise = map(pass_.import_map, inputs)
    expensive = make_filter({Tap(expensive_input, 0, dx): 1 for dx in range(30)})
    signal = rng.integers(-50, 50, 9000)
    columns = [signal + rng.integers(-5, 5, 9000) for _ in range(2)]
    samples = make_samples([*columns, rng.integers(-50, 50, 9000)], signal / 50)
    taps = [Tap(feature_map) for feature_map in (base, cheap, expensive, noise)]
    assert (
        select_within_budget(taps, samples, [base], [Loss(huber_delta=9)], set(inputs), 5, rng)
        == taps[:2]
    )


def test_refit_recovers_leaf_values_for_fixed_splits(monkeypatch):
    monkeypatch.setattr(refitting, "_CHUNK_SIZE", 7000)  # The last chunk is partial.
    rng = np.random.default_rng(0)
    first, second = rng.integers(-50, 50, (2, 20_000))
    image_indices = rng.integers(0, 2, 20_000)
    target = np.where(first > 10, 2.0, 0.0) - np.where(second > -20, 1.0, 0.0)
    samples = make_samples([first, second], target + image_indices, image_indices)
    stumps = Trees(np.array([[1], [2]]), np.array([[10], [-20]]), np.zeros((2, 2, 1)))
    trees = refitting.refit_leaves(
        stumps, [samples], [0], np.array([[0.0, 1.0]]), [Loss(huber_delta=9)]
    )
    assert np.diff(trees.leaves[..., 0]).ravel() == pytest.approx([2, -1], abs=0.02)
    assert trees.leaves[:, 0, 0].sum() == pytest.approx(0, abs=0.02)
