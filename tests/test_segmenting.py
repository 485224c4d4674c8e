import numpy as np
import pytest

from greenseg.evaluate.metrics import compute_scores
from greenseg.synthetic import draw_tile


def test_synthetic_nuclei_are_detected(he_model):
    rgb, truth = draw_tile()
    result = he_model.segment(rgb)
    assert result.count == truth.max()
    assert compute_scores(truth, result.labels)["pq"] > 0.8
    assert result.probability[truth > 0].mean() > 0.75 > 0.1 > result.probability[truth == 0].mean()


@pytest.mark.parametrize(
    "color", [(255,) * 3, (0,) * 3, (128,) * 3, (230, 150, 200), (70, 50, 130)]
)
@pytest.mark.parametrize("noise_std", [0, 3])
@pytest.mark.parametrize("side", [1, 300])
def test_blank_images_have_no_nuclei(he_model, color, noise_std, side):
    image = np.random.default_rng(0).normal(color, noise_std, (side, side, 3))
    result = he_model.segment(image.clip(0, 255).astype(np.uint8))
    assert result.count == len(result.measurements) == result.labels.max() == 0


@pytest.mark.parametrize("nucleus_count", [0, 1, 3])
@pytest.mark.parametrize("stroma", [False, True])
def test_sparse_nuclei_in_large_image_are_detected_exactly(he_model, nucleus_count, stroma):
    rgb, truth = draw_tile(900, 900, nucleus_count, seed=nucleus_count, stroma=stroma)
    result = he_model.segment(rgb)
    assert result.count == nucleus_count
    assert compute_scores(truth, result.labels)["f1"] == 1


@pytest.mark.parametrize(
    "transform",
    [
        lambda rgb: np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)]),
        lambda rgb: np.dstack([rgb, np.zeros(rgb.shape[:2], np.uint8)]),
        lambda rgb: rgb.transpose(2, 0, 1),
        lambda rgb: rgb.astype(np.uint16) * 257,
        lambda rgb: np.round(rgb * (4095 / 255)).astype(np.uint16),
        lambda rgb: rgb / 255,
        lambda rgb: rgb.astype(np.float32),
        lambda rgb: rgb.astype(np.int64),
        np.asfortranarray,
        lambda rgb: rgb[::-1].copy()[::-1],
    ],
)
def test_labels_are_independent_of_array_layout_and_dtype(he, tile, transform):
    np.testing.assert_array_equal(he.segment(transform(tile)).labels, he.segment(tile).labels)


def test_black_vignette_adds_no_false_positives_or_negatives(he_model):
    rgb, truth = draw_tile(600, 600, nuclei=150)
    radius = np.hypot(*np.mgrid[-300:300, -300:300])
    illumination = ((280 - radius) / 12).clip(0.03, 1)[..., None]
    labels = he_model.segment((rgb * illumination).astype(np.uint8)).labels
    scores = compute_scores(np.where(radius < 240, truth, 0), np.where(radius < 240, labels, 0))
    assert scores["f1"] > 0.9
    assert not labels[radius > 290].any()


def test_transparent_pixels_are_treated_as_background(he, tile):
    rgba = np.dstack([tile, np.full(tile.shape[:2], 255, np.uint8)])
    on_white = tile.copy()
    rgba[:80] = 0
    on_white[:80] = 255
    np.testing.assert_array_equal(he.segment(rgba).labels, he.segment(on_white).labels)


@pytest.mark.parametrize(
    ("transform", "options", "message"),
    [
        (lambda rgb: rgb[:0], {}, r"shape \(0, 260, 3\)"),
        (lambda rgb: rgb[None], {}, "expected height x width"),
        (lambda rgb: rgb * np.inf, {}, "infinite"),
        (lambda rgb: rgb - 200.0, {}, "values down to"),
        (lambda rgb: rgb.astype(str), {}, "expected numbers"),
        (lambda rgb: rgb[..., 0], {}, "grey.*bright-field"),
        (lambda rgb: (255 - rgb) * np.uint8([0, 0, 1]), {}, "colour on black"),
        (lambda rgb: np.broadcast_to(rgb[0, 0], (20000, 20000, 3)), {}, "over the limit"),
        (lambda rgb: np.zeros((5000, 5000, 3), np.uint8), {"pixel_size_um": 2}, "over the limit"),
        (np.asarray, {"pixel_size_um": 0}, "pixel size is 0 um"),
        (np.asarray, {"pixel_size_um": float("nan")}, "pixel size is nan"),
        (np.asarray, {"pixel_size_um": 250}, "works from 0.05 to 2 um"),
        (np.asarray, {"diameter_px": 0}, "diameter is 0 px"),
        (np.asarray, {"threads": 0}, "threads is 0"),
    ],
)
def test_invalid_input_is_rejected_with_specific_message(he, tile, transform, options, message):
    with pytest.raises(ValueError, match=message):
        he.segment(transform(tile), **options)
    assert he.segment(tile).count > 0
