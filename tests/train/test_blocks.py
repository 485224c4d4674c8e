import numpy as np
import pytest
from scipy.stats import entropy

from greenseg.blocks import DFT, LNT, RFT, Saab
from greenseg.train.features.dft import compute_dft_loss
from greenseg.train.features.lag import compute_mutual_information


def test_dft_loss_equals_weighted_entropy_of_best_split(rng):
    features = (4 * rng.integers(-32, 32, (4, 500))).astype(np.int8)
    # There are more classes than vector lanes.
    classes = (features[0] // 25 + rng.integers(0, 2, 500)).astype(str)

    def compute_weighted_entropy(mask):
        return mask.mean() * entropy(np.unique(classes[mask], return_counts=True)[1], base=2)

    expected = [
        min(
            compute_weighted_entropy(feature <= threshold)
            + compute_weighted_entropy(feature > threshold)
            for threshold in np.unique(feature)[:-1]
        )
        for feature in features
    ]
    np.testing.assert_allclose(
        compute_dft_loss(features, classes, np.ones(500)), expected, rtol=1e-4
    )


def test_mutual_information_matches_analytic_values(rng):
    classes = rng.integers(0, 2, 4000)
    features = np.array(
        [100 * classes, rng.integers(0, 2, 4000) * 100, 50 * (classes + rng.integers(0, 2, 4000))]
    )
    actual = compute_mutual_information(features.astype(np.int8), classes)
    np.testing.assert_allclose(actual, [np.log(2), 0, np.log(2) / 2], atol=0.02)


@pytest.mark.parametrize("selector_type", [RFT, DFT])
def test_selector_selects_informative_features_at_any_scale(rng, selector_type):
    table = rng.normal(size=(3000, 12)) * 10.0 ** rng.integers(-6, 6, 12) + 3
    table[:, 0] = 1
    target = table[:, 4] / table[:, 4].std() - table[:, 9] / table[:, 9].std()
    selector = selector_type(2).fit(
        table, target > np.median(target) if selector_type is DFT else target
    )
    assert set(selector.selected_) == {4, 9} and selector.losses_.shape == (2, 12)
    np.testing.assert_array_equal(selector.transform(table[:5]), table[:5, selector.selected_])


def test_saab_is_orthonormal_with_optional_bias(rng):
    patches = rng.normal(size=(500, 9)) @ rng.normal(size=(9, 9))
    responses = Saab().fit(patches).transform(patches)
    np.testing.assert_allclose(responses[:, 0], patches.sum(axis=1) / 3)
    np.testing.assert_allclose(np.linalg.norm(responses, axis=1), np.linalg.norm(patches, axis=1))
    biased = Saab(4, bias=True).fit(patches).transform(patches)
    assert biased.min() >= 0 and np.ptp(biased - responses[:, :4]) < 1e-9


def test_lnt_features_are_linear_regressions_that_outrank_raw_features(rng):
    table = rng.normal(size=(4000, 40)) * rng.uniform(0.01, 50, 40)
    target = (table / table.std(axis=0)).sum(axis=1) + 5
    lnt = LNT(30).fit(table, target)
    generated = lnt.transform(table)
    kernel_sizes = np.count_nonzero(lnt.weights_, axis=1)
    assert generated.shape == (4000, 30) and kernel_sizes.min() == 2 and kernel_sizes.max() >= 5
    for column, weights in zip(generated.T, lnt.weights_, strict=True):
        design = np.column_stack([table[:, weights != 0], np.ones(4000)])
        np.testing.assert_allclose(
            column, design @ np.linalg.lstsq(design, target, rcond=None)[0], atol=0.01
        )
    assert RFT(1).fit(np.hstack([table, generated]), target).selected_[0] >= 40


@pytest.mark.parametrize("block", [Saab(), RFT(2), DFT(2), LNT(2)])
def test_nan_and_wrong_feature_count_raise_value_error(block, rng):
    table = rng.normal(size=(50, 3))
    target = rng.integers(0, 2, 50)
    with pytest.raises(ValueError, match="NaN"):
        block.fit(table * np.nan, target)
    with pytest.raises(ValueError, match="X has 2 features, expected 3"):
        block.fit(table, target).transform(table[:, :2])
