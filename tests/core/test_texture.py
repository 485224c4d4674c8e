"""Compares the LCSB's features with scikit-image and NumPy reference implementations."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import entr
from skimage.feature import graycomatrix, graycoprops, hog

from greenseg import _core
from greenseg.model_format import graph
from greenseg.model_format.operations import load_graph
from greenseg.train.features import filters
from greenseg.train.stages.lcsb import fit_representations


@pytest.fixture(scope="module")
def patches_and_features():
    rng = np.random.default_rng(0)
    image = (
        ndimage.gaussian_filter(rng.normal(0, 260, (40, 50)), 1.8).clip(-128, 127).astype(np.int8)
    )
    image[:14, :14] = 5
    pixels = np.append([0, 1999, 6 * 50 + 6], rng.integers(0, image.size, 150)).astype(np.int32)
    padded = np.pad(image, 5, "edge").astype(int)
    patches = [padded[y : y + 11, x : x + 11] for y, x in zip(*divmod(pixels, 50), strict=True)]
    return patches, _core.compute_lcsb_features(image, pixels).T.astype(int)


def assert_matches_scaled_values(actual, values, gains):
    assert np.abs(actual + 128 - (np.multiply(values, gains) // 1).clip(0, 255)).max() <= 1


def compute_uniform_lbp(image, radius):
    side = range(-radius, radius)
    offsets = [(-radius, k) for k in side] + [(k, radius) for k in side]
    offsets += [(-dy, -dx) for dy, dx in offsets]
    bits = np.array([np.roll(image, (-dy, -dx), (0, 1)) >= image for dy, dx in offsets])
    is_uniform = (bits != np.roll(bits, 1, axis=0)).sum(axis=0) <= 2
    return np.where(is_uniform, bits.sum(axis=0), len(offsets) + 1)[radius:-radius, radius:-radius]


def test_neighborhood_uses_edge_padding(patches_and_features):
    patches, features = patches_and_features
    np.testing.assert_array_equal(features[:, :121], np.reshape(patches, (-1, 121)))


def test_lbp_histograms_match_reference(patches_and_features):
    for patch, actual in zip(*patches_and_features, strict=True):
        counts = [
            np.bincount(compute_uniform_lbp(patch, r).ravel(), minlength=8 * r + 2) for r in (1, 2)
        ]
        np.testing.assert_array_equal(actual[121:149], 3 * np.hstack(counts) - 128)


def test_lbp_feature_map_matches_reference(rng, instruction_set):
    image = rng.integers(-4, 4, (20, 90)).astype(np.int8)
    inputs = graph.make_inputs(1)
    program = graph.Graph(inputs, [filters.make_uniform_lbp(graph.Pass(0).import_map(inputs[0]))])
    (actual,) = load_graph(program).run([image])
    np.testing.assert_array_equal(
        actual, 16 * compute_uniform_lbp(np.pad(image, 1, "edge"), 1) - 128
    )


def test_haralick_features_match_reference(patches_and_features):
    i, j = np.mgrid[:8, :8]
    for patch, actual in zip(*patches_and_features, strict=True):
        gray_levels = ((patch + 128) // 32).astype(np.uint8)
        counts = graycomatrix(gray_levels, [1], np.arange(4) * np.pi / 4, 8, symmetric=True).sum(
            3, keepdims=True
        )
        p = counts[..., 0, 0] / counts.sum()
        sums, differences = (np.bincount(k.ravel(), p.ravel()) for k in (i + j, abs(i - j)))
        marginal_entropy = entr(p.sum(0)).sum()
        joint_entropy = entr(p).sum()
        product_entropy = entr(np.outer(p.sum(0), p.sum(1))).sum()
        expected = [
            graycoprops(counts, k).item()
            for k in ("ASM", "contrast", "correlation", "variance", "homogeneity")
        ]
        expected += [
            sums @ np.arange(15),
            np.cov(np.arange(15), aweights=sums, ddof=0),
            entr(sums).sum(),
            joint_entropy,
        ]
        expected += [np.cov(np.arange(8), aweights=differences, ddof=0), entr(differences).sum()]
        expected += [
            (product_entropy - joint_entropy) / (marginal_entropy or 1),
            np.sqrt(1 - np.exp(-2 * (product_entropy - joint_entropy))),
        ]
        assert_matches_scaled_values(
            actual[149:162], expected, [255, 128, 255, 48, 255, 18, 12, 90, 64, 255, 160, 255, 255]
        )


def test_hog_matches_scikit_image(patches_and_features):
    for patch, actual in zip(*patches_and_features, strict=True):
        assert_matches_scaled_values(
            actual[162:], hog(patch.astype(float), 9, (11, 11), (1, 1), "L1"), 255
        )


def test_laws_saab_features_are_linear_in_window_responses(patches_and_features):
    patches, features = patches_and_features
    inputs = graph.make_inputs(_core.LCSB_FEATURE_COUNT)
    pass_ = graph.Pass(0)
    table = np.ascontiguousarray(features.T, np.int8)
    taps = fit_representations([pass_.import_map(feature_map) for feature_map in inputs], table)
    assert len(taps) == 535  # The count is from Table 2 of the paper.
    dc, first_ac = load_graph(graph.Graph(inputs, [t.feature_map for t in taps[292:294]])).run(
        list(table[:, None])
    )
    windows = np.array(
        [ndimage.correlate(p, filters.LAWS_KERNELS[0])[1:4, 1:4].ravel() for p in patches]
    )
    assert np.corrcoef(dc[0], windows.mean(axis=1))[0, 1] > 0.99
    residual = np.linalg.lstsq(
        np.column_stack([windows, np.ones(len(windows))]), first_ac[0], rcond=None
    )[1]
    assert residual / len(windows) < 0.02 * first_ac.var()
