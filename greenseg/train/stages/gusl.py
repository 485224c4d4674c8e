"""NS-GUSL's feature learning and regression: one module for each of its four levels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from greenseg._core import LOGIT_SCALE
from greenseg.model_format.graph import (
    INT8_VALUES,
    FeatureMap,
    Graph,
    MapArrays,
    Pass,
    Tap,
    make_lookup,
)
from greenseg.train.augment.patches import Patches
from greenseg.train.boosting.forests import fit_plain_forest
from greenseg.train.data.targets import downsample_maps
from greenseg.train.features import filters
from greenseg.train.features.lnt import LNT
from greenseg.train.features.rft import RFT
from greenseg.train.features.saab import fit_saab_maps
from greenseg.train.features.sampling import SampledPixels, extract_samples, run_graph_on_scenes
from greenseg.train.features.selection import Selector

_SUBSET_SAMPLE_COUNT = 80_000  # for Saab, selection and LNT
_AUXILIARY_TREE_COUNT = 30

#: Returns the [tap, sample] values of some taps on a fixed set of samples.
FeatureExtractor = Callable[[list[Tap]], NDArray[np.int8]]


@dataclass(frozen=True)
class ModuleConfig:
    """The feature counts after the first selection, LNT and last selection; the booster's size."""

    selected_count: int
    generated_count: int
    final_count: int
    tree_count: int
    max_depth: int
    learning_rate: float


@dataclass(frozen=True)
class ModuleReport:
    """A module's feature counts, in Table 2's order, and its last selector for Figure 5."""

    feature_counts: tuple[int, int, int, int]
    selector: Selector


def learn_features(
    raw_taps: list[Tap],
    extract_features: FeatureExtractor,
    target: NDArray,
    selector_type: type[Selector],
    config: ModuleConfig,
    rng: np.random.Generator,
) -> tuple[list[Tap], ModuleReport]:
    """Implements section 3.4. `extract_features` and `target` must refer to the same samples."""
    table = extract_features(raw_taps).T
    first_selector = selector_type(config.selected_count).fit(table, target)
    selected_taps = [raw_taps[index] for index in first_selector.selected_]
    table = first_selector.transform(table)
    lnt = LNT(config.generated_count, int(rng.integers(2**31))).fit(table, target)
    generated_maps = lnt.make_feature_maps(selected_taps)
    candidate_taps = [*selected_taps, *map(Tap, generated_maps)]
    last_selector = selector_type(config.final_count).fit(
        extract_features(candidate_taps).T, target
    )
    final_taps = [candidate_taps[index] for index in last_selector.selected_]
    feature_counts = (len(raw_taps), len(selected_taps), len(generated_maps), len(final_taps))
    return final_taps, ModuleReport(feature_counts, last_selector)


def make_xgboost_parameters(config: ModuleConfig, rng: np.random.Generator) -> dict[str, object]:
    return {
        "max_depth": config.max_depth,
        "eta": config.learning_rate,
        "sampling_method": "gradient_based",
        "subsample": 0.5,
        "colsample_bytree": 0.15,
        "lambda": 20,
        "min_child_weight": 10,
        "seed": int(rng.integers(2**31)),
    }


def fit_level(
    monochrome: FeatureMap,
    coarser_log_odds: FeatureMap | None,
    level: int,
    config: ModuleConfig,
    patches: Patches,
    sample_count: int,
    rng: np.random.Generator,
) -> tuple[FeatureMap, ModuleReport]:
    """Returns the log-odds at `level`, where 0 is the paper's level 1, and the module's report."""
    scenes = patches.input_maps
    pass_ = Pass(level)
    masks = [downsample_maps(mask[None], level).ravel() for mask in patches.masks]
    prediction = None
    if coarser_log_odds:
        prediction = pass_.import_map_across_levels(_convert_to_probability(coarser_log_odds))
    image = pass_.import_map_across_levels(monochrome)

    def sample_pixels(candidates: list[NDArray], expected_count: int) -> list[SampledPixels]:
        fraction = expected_count / max(sum(map(len, candidates)), 1)
        selected = [pixels[rng.random(len(pixels)) < fraction] for pixels in candidates]
        return [
            SampledPixels(pixels, mask[None, pixels], np.ones((1, len(pixels)), np.float32))
            for pixels, mask in zip(selected, masks, strict=True)
        ]

    def extract_features(taps: list[Tap], sampled_pixels: list[SampledPixels]) -> NDArray[np.int8]:
        return extract_samples([monochrome], taps, scenes, sampled_pixels)[0].features

    def stack_targets(sampled_pixels: list[SampledPixels]) -> NDArray[np.float32]:
        return np.hstack([sampled.targets[0] for sampled in sampled_pixels])

    def compute_residuals(index: int, outputs: MapArrays) -> NDArray[np.uint8]:
        return np.abs(outputs[0].ravel() + 128.0 - 255 * masks[index]).astype(np.uint8)

    all_pixels = np.arange(len(masks[0]))
    unaugmented_pixels = sample_pixels(
        [all_pixels[:0] if is_augmented else all_pixels for is_augmented in patches.is_augmented],
        _SUBSET_SAMPLE_COUNT,
    )
    raw_taps = _fit_representations(
        image, prediction, level, lambda taps: extract_features(taps, unaugmented_pixels)
    )

    # As in section 3.6, the residuals identify the hard samples, and only those are augmented.
    if prediction is None:
        auxiliary_forest = fit_plain_forest(
            raw_taps,
            extract_features(raw_taps, unaugmented_pixels),
            stack_targets(unaugmented_pixels),
            _AUXILIARY_TREE_COUNT,
            make_xgboost_parameters(config, rng) | {"eta": 0.3},
        )
        prediction = _convert_to_probability(auxiliary_forest.heads[0])
    residuals = list(
        run_graph_on_scenes(Graph([monochrome], [prediction]), scenes, compute_residuals)
    )
    sampled_residuals = [
        residual[sampled.pixels]
        for residual, sampled in zip(residuals, unaugmented_pixels, strict=True)
    ]
    median_residual = np.median(np.hstack(sampled_residuals))
    sampled_pixels = sample_pixels(
        [
            np.flatnonzero(residual > median_residual) if is_augmented else all_pixels
            for residual, is_augmented in zip(residuals, patches.is_augmented, strict=True)
        ],
        sample_count,
    )

    stride = -(-sample_count // _SUBSET_SAMPLE_COUNT)
    subset_pixels = [sampled.subsample_pixels(stride) for sampled in sampled_pixels]
    final_taps, report = learn_features(
        raw_taps,
        lambda taps: extract_features(taps, subset_pixels),
        stack_targets(subset_pixels),
        RFT,
        config,
        rng,
    )
    forest = fit_plain_forest(
        final_taps,
        extract_features(final_taps, sampled_pixels),
        stack_targets(sampled_pixels),
        config.tree_count,
        make_xgboost_parameters(config, rng),
    )
    return forest.heads[0], report


def _convert_to_probability(log_odds: FeatureMap) -> FeatureMap:
    """Returns the probability, with 0 to 1 mapped to -128 to 127."""
    return make_lookup(log_odds, 255 * expit(INT8_VALUES / LOGIT_SCALE) - 128)


def _fit_representations(
    image: FeatureMap, prediction: FeatureMap | None, level: int, extract_features: FeatureExtractor
) -> list[Tap]:
    """Implements section 3.3.

    Table 1's neighborhood is sampled at its center, its corners and the midpoints of its edges.
    """
    radius = 4 - level
    predictions = [prediction] if prediction else []
    patches = [
        filters.make_square_taps(feature_map, 1)
        for feature_map in (image, *filters.apply_laws_kernels(image), *predictions)
    ]
    values = extract_features([tap for patch in patches for tap in patch])
    spectral_maps = [
        response
        for patch, patch_values in zip(patches, values.reshape(len(patches), 9, -1), strict=True)
        for response in fit_saab_maps(patch, patch_values)
    ]
    spatial_maps = [image, filters.make_uniform_lbp(image), *predictions]
    taps = []
    for feature_map in spectral_maps:
        taps += filters.make_square_taps(feature_map, radius, radius)
    for feature_map in spatial_maps:
        taps += filters.make_square_taps(feature_map, radius + 1)
    return taps
