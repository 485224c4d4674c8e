"""Fits NS-GUSL's low-confidence sample binarization (LCSB)."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.signal import convolve2d
from scipy.special import logit

from greenseg import _core
from greenseg._core import LOGIT_SCALE
from greenseg.model_format import graph
from greenseg.model_format.decoders import Lcsb
from greenseg.model_format.graph import FeatureMap, Graph, MapArrays, Tap, make_filter_bank
from greenseg.train.augment.patches import Patches
from greenseg.train.boosting.forests import fit_plain_forest
from greenseg.train.features.dft import DFT
from greenseg.train.features.filters import LAWS_KERNELS
from greenseg.train.features.saab import fit_saab_maps, fit_saab_weights
from greenseg.train.features.sampling import SampledPixels, extract_samples, run_graph_on_scenes
from greenseg.train.stages.gusl import (
    ModuleConfig,
    ModuleReport,
    learn_features,
    make_xgboost_parameters,
)

_PATCH_SIZE_PX = _core.LCSB_SIDE
_SUBSET_SAMPLE_COUNT = 60_000
_MIN_SAMPLE_COUNT = 100


def fit_lcsb(
    pixel_graph: Graph,
    patches: Patches,
    config: ModuleConfig,
    sample_count: int,
    rng: np.random.Generator,
    probability_margin: float = 0.1,
) -> tuple[Lcsb, ModuleReport]:
    """Fits a classifier of the pixels whose probability is within `probability_margin` of 0.5."""
    max_log_odds = math.floor(LOGIT_SCALE * logit(0.5 + probability_margin))
    scene_rngs = rng.spawn(len(patches.input_maps))
    samples_per_scene = 2 * sample_count // len(patches.input_maps) + 1

    def sample_scene(index: int, outputs: MapArrays) -> tuple[NDArray, NDArray]:
        low_confidence = np.flatnonzero(np.abs(outputs[0].astype(int)) <= max_log_odds)
        pixels = scene_rngs[index].permutation(low_confidence)[:samples_per_scene].astype(np.int32)
        features = _core.compute_lcsb_features(patches.input_maps[index][0], pixels)
        return features, patches.masks[index].flat[pixels] > 0.5

    scene_samples = run_graph_on_scenes(pixel_graph, patches.input_maps, sample_scene)
    table, target = map(np.hstack, zip(*scene_samples, strict=True))
    if len(target) < _MIN_SAMPLE_COUNT:
        raise ValueError(
            f"the labels yield {len(target)} low-confidence pixels, "
            f"expected at least {_MIN_SAMPLE_COUNT}; label more nuclei"
        )
    inputs = graph.make_inputs(_core.LCSB_FEATURE_COUNT)
    pass_ = graph.Pass(0)

    def extract_features(taps: list[Tap], max_sample_count: int) -> NDArray[np.int8]:
        stride = -(-len(target) // max_sample_count)
        chunks = np.array_split(table[:, ::stride], 16, axis=1)
        sampled_pixels = [SampledPixels.from_indices(np.arange(chunk.shape[1])) for chunk in chunks]
        scenes = [list(np.ascontiguousarray(chunk[:, None])) for chunk in chunks]
        return extract_samples(inputs, taps, scenes, sampled_pixels)[0].features

    subset = slice(None, None, -(-len(target) // _SUBSET_SAMPLE_COUNT))
    raw_taps = fit_representations(
        [pass_.import_map(input_map) for input_map in inputs], table[:, subset]
    )
    final_taps, report = learn_features(
        raw_taps,
        lambda taps: extract_features(taps, _SUBSET_SAMPLE_COUNT),
        target[subset],
        DFT,
        config,
        rng,
    )
    parameters = make_xgboost_parameters(config, rng) | {
        "objective": "binary:logistic",
        "colsample_bytree": 0.4,
    }
    features = extract_features(final_taps, len(target))
    forest = fit_plain_forest(final_taps, features, target, config.tree_count, parameters)
    return Lcsb(-max_log_odds, max_log_odds, Graph(inputs, forest.heads)), report


def fit_representations(columns: list[FeatureMap], table: NDArray[np.int8]) -> list[Tap]:
    """Returns the core's spatial and texture features, then the derived Saab and Laws features."""
    core_taps = [Tap(column) for column in columns]
    pixel_taps = core_taps[: _PATCH_SIZE_PX**2]
    patches = table[: _PATCH_SIZE_PX**2].astype(np.float32)
    responses = fit_saab_maps(pixel_taps, patches)
    laws_size_px = _PATCH_SIZE_PX - 2
    for kernel in LAWS_KERNELS:
        # The 9 x 9 Laws map is tiled by nine 3 x 3 windows, which share one Saab transform.
        impulses = np.eye(laws_size_px**2).reshape(-1, laws_size_px, laws_size_px)
        laws_matrix = np.array([convolve2d(impulse, kernel).ravel() for impulse in impulses])
        windows = laws_matrix.reshape(3, 3, 3, 3, -1).swapaxes(1, 2).reshape(9, 9, -1)
        weights, biases = fit_saab_weights(np.hstack(windows @ patches))
        for window in windows:
            responses += make_filter_bank(pixel_taps, weights @ window, biases)
    return core_taps + [Tap(response) for response in responses]
