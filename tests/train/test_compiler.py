import numpy as np
import pytest
import treelite
import xgboost

from greenseg._core import LOGIT_SCALE
from greenseg.model_format.leaves import compute_rounding_bound
from greenseg.train.boosting.compiler import compile_trees
from greenseg.train.boosting.forests import predict_margins


@pytest.mark.parametrize("depth", range(1, 8))
@pytest.mark.parametrize(
    ("head_count", "strategy"),
    [(1, "one_output_per_tree"), (2, "one_output_per_tree"), (4, "multi_output_tree")],
)
def test_core_margins_match_xgboost_and_treelite(instruction_set, depth, head_count, strategy):
    rng = np.random.default_rng(depth)
    table = rng.integers(-128, 128, (1500, 9)).astype(np.int8)
    table[:, 0] = 0  # the base
    table[:, 1] = rng.choice([-128, -127, 126, 127], len(table))
    targets = np.sin(table @ rng.normal(0, 0.01, (9, head_count))) + table[:, 1:2] % 2
    parameters = {
        "max_depth": depth,
        "base_score": 0,
        "multi_strategy": strategy,
        "min_child_weight": 9,
    }
    booster = xgboost.train(parameters, xgboost.DMatrix(table, targets), 25)
    treelite_model = treelite.frontend.from_xgboost(booster)
    trees = compile_trees(treelite_model, depth)

    table[::2, 1:] = rng.integers(-128, 128, (750, 8))
    actual = predict_margins(trees, np.ascontiguousarray(table.T), [0] * head_count).T / LOGIT_SCALE
    bound = compute_rounding_bound(trees)
    assert bound.max() < 0.07
    treelite_margins = treelite.gtil.predict(
        treelite_model, table.astype(np.float32), pred_margin=True
    )
    for expected in (booster.inplace_predict(table, predict_type="margin"), treelite_margins):
        assert (np.abs(actual - expected.reshape(actual.shape)) <= bound + 1e-5).all()


def test_tree_deeper_than_max_depth_is_rejected():
    values = np.arange(100.0)[:, None]
    booster = xgboost.train({"max_depth": 3}, xgboost.DMatrix(values, values), 1)
    with pytest.raises(ValueError, match="deeper than 2"):
        compile_trees(treelite.frontend.from_xgboost(booster), 2)
