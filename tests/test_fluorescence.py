import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage.measure import regionprops

from greenseg.evaluate.metrics import compute_scores
from greenseg.synthetic import draw_field, draw_tile

Y, X = np.mgrid[0:1:384j, 0:1:384j]


@pytest.fixture(scope="module")
def synthetic_field():
    return draw_field()


def add_hot_pixels(intensity):
    return np.where(
        np.random.default_rng(0).random(intensity.shape) < 0.002, 65535, intensity
    ).astype(np.uint16)


@pytest.mark.parametrize(
    "transform",
    [
        np.asarray,
        add_hot_pixels,
        lambda intensity: intensity // 100 + 8,
        lambda intensity: intensity * (1 - 0.45 * X) + 2500 * Y,
        lambda intensity: intensity / 4095.0 - 0.05,
        lambda intensity: intensity.astype(np.uint32) * 1000,
        lambda intensity: (intensity // 12)[..., None].astype(np.uint8) * np.uint8([0, 0, 1]),
        lambda intensity: (intensity // 12)[..., None].astype(np.uint8) * np.uint8([0, 1, 1]),
    ],
)
def test_accuracy_is_robust_to_intensity_dtype_and_color_changes(
    fluorescence_model, synthetic_field, transform
):
    scores = compute_scores(
        synthetic_field[1], fluorescence_model.segment(transform(synthetic_field[0])).labels
    )
    assert scores["f1"] > 0.97 and scores["pq"] > 0.75


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
@pytest.mark.parametrize("pad_width", [((3, 0), (0, 5)), 60])
def test_zero_padding_is_excluded_from_background_estimate(
    fluorescence_model, synthetic_field, pad_width, dtype
):
    intensity, truth = (
        np.pad(array, pad_width)
        for array in (synthetic_field[0].astype(dtype) + 4000, synthetic_field[1])
    )
    scores = compute_scores(truth, fluorescence_model.segment(intensity).labels)
    assert scores["f1"] > 0.97 and scores["pq"] > 0.75
    second_channel = np.pad(draw_field(seed=5)[0].astype(dtype) + 9000, pad_width)
    with pytest.raises(ValueError, match=r"2 channels.*`channel`"):
        fluorescence_model.segment(np.dstack([intensity, second_channel]))


def test_nuclei_on_zero_background_are_detected(fluorescence_model, synthetic_field):
    masked = np.where(synthetic_field[1] > 0, synthetic_field[0], 0)
    assert (
        compute_scores(synthetic_field[1], fluorescence_model.segment(masked).labels)["f1"] > 0.97
    )


def test_infinite_values_are_rejected(fluorescence_model, synthetic_field):
    with pytest.raises(ValueError, match="infinite"):
        fluorescence_model.segment(np.where(synthetic_field[1] % 2, np.inf, synthetic_field[0]))


def test_bright_debris_adds_no_false_positives_or_negatives(fluo, synthetic_field):
    intensity = synthetic_field[0].copy()
    truth = synthetic_field[1]
    background_coordinates = np.argwhere(ndimage.distance_transform_edt(truth == 0)[:-4, :-4] > 14)
    for y, x in background_coordinates[:: len(background_coordinates) // 8]:
        intensity[y : y + 3, x : x + 3] = 20000
    assert (
        compute_scores(truth, fluo.segment(ndimage.gaussian_filter(intensity, 0.8)).labels)["f1"]
        > 0.97
    )


@pytest.mark.parametrize("zoom", [0.3, 0.5, 1, 2.5, 6])
def test_fluo_estimates_diameter(fluo, zoom):
    intensity, truth = draw_field(260, 260, 20)
    result = fluo.segment(ndimage.zoom(intensity, zoom, order=1, grid_mode=True, mode="nearest"))
    assert result.count == truth.max()
    assert result.assumed_diameter_px == pytest.approx(22 * zoom, rel=0.35)
    assert fluo.segment(intensity, diameter_px=30).assumed_diameter_px == pytest.approx(30)


@pytest.mark.parametrize("side", [64, 300, 1100])
@pytest.mark.parametrize(
    "make_noise",
    [
        lambda rng, shape: rng.poisson(100, shape),
        lambda rng, shape: rng.poisson(0.3, shape),
        lambda rng, shape: rng.integers(0, 256, shape, np.uint8),
        lambda rng, shape: rng.integers(0, 256, (*shape, 3), np.uint8),
        lambda rng, shape: rng.normal(10, 20, shape).clip(0).astype(np.uint8),
        lambda rng, shape: rng.normal(0, 1e-3, shape),
        lambda rng, shape: rng.poisson(100 + 0.3 * np.arange(shape[1]), shape),
        lambda rng, shape: np.full(shape, 7),
    ],
)
def test_pure_noise_has_no_nuclei(fluorescence_model, rng, make_noise, side):
    assert fluorescence_model.segment(make_noise(rng, (side, side))).count == 0


def round_trip_jpeg(intensity, quality):
    Image.fromarray(intensity.round().astype(np.uint8)).save(
        file := io.BytesIO(), "JPEG", quality=quality
    )
    return np.asarray(Image.open(file))


@pytest.mark.parametrize(
    "apply_filter",
    [
        lambda intensity: round_trip_jpeg(intensity, 50),
        lambda intensity: round_trip_jpeg(intensity, 75),
        lambda intensity: round_trip_jpeg(intensity[..., None] * [0, 0, 1], 90),
        lambda intensity: ndimage.gaussian_filter(intensity, 0.7),
        lambda intensity: ndimage.gaussian_filter(intensity, 2),
        lambda intensity: ndimage.median_filter(intensity, 3),
        lambda intensity: ndimage.zoom(intensity, 2, order=1),
    ],
)
def test_correlated_noise_adds_no_false_positives_or_negatives(
    fluorescence_model, rng, apply_filter
):
    intensity, truth = draw_field(500, 600, 3)
    noise = rng.normal(20, 4, intensity.shape).clip(0)
    assert fluorescence_model.segment(apply_filter(noise)).count == 0
    labels = fluorescence_model.segment(apply_filter(noise + np.where(truth > 0, 60, 0))).labels
    stride = len(labels) // len(truth)
    assert compute_scores(truth, labels[::stride, ::stride])["f1"] == 1


@pytest.mark.parametrize("nucleus_count", [1, 3])
@pytest.mark.parametrize("noise_std", [0, 150])
def test_sparse_nuclei_in_large_image_are_detected_exactly(
    fluorescence_model, rng, nucleus_count, noise_std
):
    intensity, truth = draw_field(1000, 1200, nucleus_count, seed=nucleus_count)
    result = fluorescence_model.segment(intensity + rng.normal(0, noise_std, intensity.shape))
    assert result.count == nucleus_count and compute_scores(truth, result.labels)["f1"] == 1


def test_all_channels_are_measured_and_ambiguous_nuclear_channel_is_rejected(
    fluorescence_model, synthetic_field
):
    stack = np.dstack([draw_field(seed=5)[0] // 9, synthetic_field[0]])
    with pytest.raises(ValueError, match=r"2 channels.*`channel`"):
        fluorescence_model.segment(stack)
    with pytest.raises(ValueError, match="channel is 2, but the image has channels 0 to 1"):
        fluorescence_model.segment(stack, channel=2)
    result = fluorescence_model.segment(stack.transpose(2, 0, 1), channel=1)
    np.testing.assert_array_equal(
        result.labels, fluorescence_model.segment(synthetic_field[0]).labels
    )
    for region, row in zip(regionprops(result.labels, stack), result.measurements, strict=True):
        assert [row[f"mean_intensity_{c}"] for c in (0, 1)] == pytest.approx(region.intensity_mean)
        assert row["integrated_intensity_1"] == synthetic_field[0][result.labels == row["id"]].sum()


def test_modality_mismatch_error_names_matching_model(fluorescence_model, he, synthetic_field):
    with pytest.raises(ValueError, match=r"H&E.*use the model 'he'"):
        fluorescence_model.segment(draw_tile()[0])
    rgb = np.dstack([draw_field(seed=seed)[0] // 12 for seed in range(3)]).astype(np.uint8)
    for image in (synthetic_field[0], rgb, np.dstack([rgb, rgb])):
        with pytest.raises(ValueError, match="use the model 'fluo'"):
            he.segment(image)


def test_dark_nuclei_on_bright_background_are_rejected(fluorescence_model, synthetic_field):
    for image in (4095 - synthetic_field[0], 65535 - synthetic_field[0]):
        with pytest.raises(ValueError, match=r"dark spots on a bright background.*invert"):
            fluorescence_model.segment(image)
    assert fluorescence_model.segment(image, channel=0).channel == 0


@pytest.mark.parametrize(
    "dark_mask", [np.hypot(X - 0.5, Y - 0.5) > 0.42, (X > 0.5) & (Y > 0.5), X > 0.82]
)
def test_partly_dark_image_is_not_rejected_as_inverted(fluorescence_model, rng, dark_mask):
    intensity = rng.poisson(np.where(dark_mask, 5, 400))
    assert fluorescence_model.segment(intensity).labels.shape == intensity.shape


def test_empty_image_with_quantization_noise_is_not_rejected_as_inverted(fluorescence_model, rng):
    quantization_noise = ndimage.gaussian_filter(rng.normal(size=(384, 384)), 3) > 0.1
    assert fluorescence_model.segment((24 - quantization_noise).astype(np.uint8)).count == 0


def test_noise_does_not_make_channel_selection_ambiguous(fluo):
    blue, faint = (draw_field(seed=seed)[0].astype(float) for seed in (0, 1))
    blue, faint = (
        60 * (channel - channel.min()) / channel.std() / gain
        for channel, gain in ((blue, 2), (faint, 7.5))
    )
    noise = np.random.default_rng(0).normal(60, 22, (*blue.shape, 3))
    rgb = (np.dstack([0 * blue, faint, blue]) + noise).clip(0, 255).astype(np.uint8)
    assert fluo.segment(rgb).channel == 2
