import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import integers

from greenseg.evaluate.metrics import METRICS, compute_scores

label_images = arrays(np.int64, (5, 6), elements=integers(0, 4))


def test_scores_match_hand_computed_values():
    truth = np.array([[5, 5, 5, 5, 0, 9, 9, 0, 0, 7]])
    predicted = np.array([[1, 1, 1, 0, 0, 2, 0, 0, 3, 0]])
    expected = {"aji": 4 / 8, "dice": 8 / 12, "iou": 4 / 8, "f1": 1 / 3, "pq": 0.75 / 3}
    assert compute_scores(truth, predicted) == pytest.approx(expected)


@given(label_images, label_images)
def test_scores_are_independent_of_id_magnitude(truth, predicted):
    assert compute_scores(truth * 2**40, predicted * 70_000) == compute_scores(truth, predicted)


@given(label_images)
def test_perfect_prediction_scores_one_and_empty_prediction_scores_zero(truth):
    assert compute_scores(truth, truth) == dict.fromkeys(METRICS, 1)
    assert compute_scores(truth, 0 * truth) == dict.fromkeys(METRICS, float(not truth.any()))
