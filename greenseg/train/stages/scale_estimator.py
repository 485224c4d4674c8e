"""Fits the scale estimator: a small graph that compares the nuclei's size with the expected size.

The core runs it at every octave of the model's range. So it is fitted to crops at all of them, and
must not respond to nucleoli, glands, texture and artifacts, which are blobs at the wrong octaves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from greenseg import _core
from greenseg._core import LOGIT_SCALE
from greenseg.model_format.graph import (
    INT8_VALUES,
    FeatureMap,
    Graph,
    MapArrays,
    Pass,
    Tap,
    make_filter,
    make_lookup,
)
from greenseg.train.augment.crops import LABEL_OVERSAMPLING, Augmenter, Crops
from greenseg.train.augment.transforms import (
    AugmentedSample,
    apply_jpeg_compression,
    sample_log_uniform,
)
from greenseg.train.boosting.forests import BoostingConfig, fit_forest
from greenseg.train.boosting.losses import Loss
from greenseg.train.boosting.pruning import select_within_budget
from greenseg.train.data.alignment import AlignedExample, compute_typical_diameter
from greenseg.train.data.targets import downsample_maps
from greenseg.train.features import filters
from greenseg.train.features.feature_bank import FeatureBank
from greenseg.train.features.lnt import fit_lnt_maps
from greenseg.train.features.sampling import (
    SampledPixels,
    SampleStore,
    extract_samples,
    run_graph_on_scenes,
    sample_by_priority,
)

_LEVEL = 2
_SIZE_CORRECTION = 0.6  # how far an image of small or large nuclei is scaled toward the mean size
_MAX_ERROR_OCTAVES = 1.3  # the scale error at which a nucleus no longer contributes to the estimate
_MIN_PROBABILITY = 0.25  # A pixel with a lower probability of being a nucleus has no weight.
# The heads predict a nucleus at this scale, the scale error, and a nucleus of any size.
_LOSSES = (Loss(1.5), Loss(0.6, huber_delta=1.5), Loss(0.4))
_BASE_MARGINS = (-40, 0, -16)
_SAMPLE_COUNT = 1_500_000


@dataclass(frozen=True)
class ScaleEstimatorConfig:
    boosting: BoostingConfig
    crop_count: int
    error_range_octaves: tuple[float, float]  # of the training crops' scale
    presence_gain: float  # A pixel with a foreground fraction of 1 / presence_gain has target 1.
    cost_budget: float  # for feature maps, in units of pruning.estimate_cost
    augmenter: Augmenter | None = None  # overrides the recipe's


def fit_scale_estimator(
    bank: FeatureBank,
    examples: Sequence[AlignedExample],
    crops: Crops,
    config: ScaleEstimatorConfig,
    rng: np.random.Generator,
) -> Graph:
    inputs = bank.inputs
    scenes = crops.input_maps
    taps = [Tap(feature_map) for feature_map in _make_multiscale_maps(bank)]
    errors = crops.scale_errors_octaves + _compute_size_corrections(examples)[crops.example_indices]
    sampled_pixels = [
        _sample_pixels(targets[0], error, config.presence_gain, _SAMPLE_COUNT / len(crops), rng)
        for (targets, _), error in zip(crops.targets, errors, strict=True)
    ]
    bases = [taps[0].feature_map.pass_.make_constant(margin) for margin in _BASE_MARGINS]
    taps += map(Tap, bases)
    subset_pixels = [sampled.subsample_pixels(10) for sampled in sampled_pixels]
    (samples,) = extract_samples(inputs, taps, scenes, subset_pixels)
    selected_taps = select_within_budget(
        taps, samples, bases, _LOSSES, set(inputs), config.cost_budget, rng
    )
    features = samples.features[[taps.index(tap) for tap in selected_taps]]
    lnt_maps = fit_lnt_maps(selected_taps, features, samples.targets[:1], samples.weights[0], 24)
    lnt_maps += fit_lnt_maps(
        selected_taps, features, samples.targets[1:2], samples.weights[1] + 1e-3, 24
    )
    selected_taps += map(Tap, lnt_maps)
    store = SampleStore(inputs, selected_taps, scenes, sampled_pixels, shard_count=7)
    in_scale_head, error_head, any_scale_head = fit_forest(
        store, selected_taps, bases, _LOSSES, config.boosting, rng, progress_label="scale"
    ).heads
    weight_table = (
        127 * (expit(INT8_VALUES / LOGIT_SCALE) - _MIN_PROBABILITY) / (1 - _MIN_PROBABILITY)
    )
    weight = make_lookup(in_scale_head, weight_table)
    presence = make_lookup(any_scale_head, weight_table)

    def compute_mean_error(_: int, outputs: MapArrays) -> tuple[float, float]:
        weights = outputs[0].clip(0).astype(np.float64)
        return (weights * outputs[1]).sum() / max(weights.sum(), 1), weights.sum()

    # Per-pixel predictions shrink toward zero error, so a linear fit calibrates their mean.
    mean_errors, total_weights = np.array(
        [*run_graph_on_scenes(Graph(inputs, [weight, error_head]), scenes, compute_mean_error)]
    ).T
    is_usable = (np.abs(errors) < 0.8) & (total_weights > 0)
    slope, offset = (
        np.polyfit(_core.STEPS_PER_OCTAVE * errors[is_usable], mean_errors[is_usable], 1)
        if is_usable.sum() > 9
        else (1, 0)
    )
    gain = 1 / max(slope, 0.6)
    return Graph(inputs, [weight, make_filter({Tap(error_head): gain}, -offset * gain), presence])


def _compute_size_corrections(examples: Sequence[AlignedExample]) -> NDArray[np.float64]:
    """Returns the octaves by which each example is to be enlarged for the size of its nuclei."""
    diameters_um, weights = np.transpose(
        [
            (
                compute_typical_diameter(aligned.example.labels) * aligned.pixel_size_um,
                aligned.weight,
            )
            for aligned in examples
        ]
    )
    has_nuclei = diameters_um > 0
    log_diameters = np.log2(diameters_um.clip(1e-9))
    mean_log_diameter = np.average(log_diameters, weights=np.where(has_nuclei, weights, 0))
    return np.where(has_nuclei, _SIZE_CORRECTION * (mean_log_diameter - log_diameters), 0)


def add_random_downsampling(augmenter: Augmenter) -> Augmenter:
    """Returns an augmenter whose blur is independent of the scale error.

    The scale search upsamples an image at its fine octaves whether or not they are the correct
    ones, so blur must not be a usable feature.
    """

    def augment_example(
        example: AlignedExample, size_px: int, pixel_size_um: float, rng: np.random.Generator
    ) -> AugmentedSample:
        sample = augmenter(example, size_px, pixel_size_um, rng)
        reduced_size_px = round(
            len(sample.labels) / LABEL_OVERSAMPLING / sample_log_uniform(rng, 0.45, 3.2)
        )
        pixels = sample.pixels
        if reduced_size_px < len(pixels):
            shape = (reduced_size_px, reduced_size_px)
            pixels = cv2.resize(pixels, shape, interpolation=cv2.INTER_AREA)
        if pixels.dtype == np.uint8 and rng.random() < 0.4:  # Noise is upsampled with the image.
            noise = rng.normal(0, sample_log_uniform(rng, 1, 7), pixels.shape)
            pixels = (pixels + noise).clip(0, 255).astype(np.uint8)
            pixels = apply_jpeg_compression(pixels, rng, (60, 96)) if rng.random() < 0.6 else pixels
        return replace(sample, pixels=pixels)

    return augment_example


def _sample_pixels(
    foreground: NDArray,
    error_octaves: float,
    presence_gain: float,
    expected_count: float,
    rng: np.random.Generator,
) -> SampledPixels:
    # Nuclei that are far too small cover little of a pixel, but must still attract the search.
    gain = presence_gain * 2 ** max(error_octaves - 1, 0)
    presence = (gain * downsample_maps(foreground[None], _LEVEL).ravel()).clip(0, 1)
    scale_match = min(2 * max(1 - abs(error_octaves) / _MAX_ERROR_OCTAVES, 0), 1)
    pixels, sampling_weights = sample_by_priority(presence + 0.7, expected_count, rng)
    presence = presence[pixels]
    error_targets = np.full_like(presence, error_octaves * _core.STEPS_PER_OCTAVE / LOGIT_SCALE)
    targets = np.stack([presence * scale_match, error_targets, presence])
    error_weights = presence**0.5 if abs(error_octaves) < 1.6 else np.zeros_like(presence)
    ones = np.ones_like(presence)
    return SampledPixels(pixels, targets, np.stack([ones, error_weights, ones]) * sampling_weights)


def _make_multiscale_maps(bank: FeatureBank) -> list[FeatureMap]:
    """Returns responses from each level, all downsampled to the scale estimator's level."""
    images = [*bank.channels, *(image for image in bank.inputs if image not in bank.channels)]
    responses: list[FeatureMap] = []
    for level in range(_LEVEL + 1):
        pass_ = Pass(level)
        images = [*map(pass_.import_map, images)]
        responses = [*map(pass_.import_map, responses)]
        nuclear, density, *_ = images
        responses += [
            filters.take_absolute_value(filters.subtract_ring_mean(density, 1, 3)),
            filters.make_gradient_magnitude(nuclear),
        ]
        min_curvature = filters.make_curvature_maps(nuclear, 2 if level == 0 else 1, 3)[1]
        responses.append(filters.take_positive_part(min_curvature))
        if level > 0:
            gradients, ridges = filters.make_gradients_and_ridges(nuclear, 2)
            radii = (1, 2, 3) if level == 1 else (2, 3, 5, 8)
            responses += filters.make_closure_maps(gradients, radii, signed=True)[-len(radii) :]
            responses += filters.make_closure_maps(ridges, radii[1:], signed=False)[
                1 - len(radii) :
            ]
    blurred = filters.blur_map(nuclear)
    responses += [filters.subtract_ring_mean(blurred, radius, 2) for radius in (2, 4, 7)]
    responses += filters.make_local_range_maps(nuclear, 2)
    local_means = [filters.blur_repeatedly(image, (1, 2)) for image in images + responses]
    return [*images, *responses, *local_means, *(filters.blur_map(mean, 5) for mean in local_means)]
