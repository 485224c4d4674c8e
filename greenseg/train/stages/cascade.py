"""Fits the pixel graph: passes of feature maps and a forest, each correcting the previous one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from greenseg._core import LOGIT_SCALE
from greenseg.model_format.graph import (
    FeatureMap,
    Gate,
    Graph,
    MapArrays,
    Pass,
    Tap,
    get_dependencies,
    make_filter,
    make_max_filter,
)
from greenseg.train.augment.crops import Crops
from greenseg.train.boosting.forests import BoostingConfig, fit_forest
from greenseg.train.boosting.losses import Loss, compute_head_derivatives, compute_residuals
from greenseg.train.boosting.pruning import select_within_budget
from greenseg.train.data.targets import downsample_maps
from greenseg.train.features import filters
from greenseg.train.features.feature_bank import FeatureBank, FeatureSet, make_head_features
from greenseg.train.features.lnt import fit_lnt_maps
from greenseg.train.features.saab import fit_saab_maps
from greenseg.train.features.sampling import (
    SampledPixels,
    SampleStore,
    extract_samples,
    run_graph_on_scenes,
    sample_by_priority,
)

# The heads match the pixel targets: foreground, depth, contact and edge.
_LOSSES = (Loss(), Loss(2), Loss(2), Loss())
_BASE_MARGINS = (-20, -36, -60, -36)  # each head's output before the first tree

_SUBSET_SAMPLE_COUNT = 150_000  # for Saab, LNT and pruning
_LNT_TAP_COUNT = 16
_MIN_PRIORITY = 0.02  # the sampling priority of a pixel that is predicted correctly


@dataclass(frozen=True)
class PassConfig:
    """One pass. Its trees skip pixels with no foreground above `gate_threshold` within 3 x 3."""

    level: int
    boosting: BoostingConfig
    cost_budget: float  # for feature maps, in units of pruning.estimate_cost
    gate_threshold: int = -128
    head_count: int = 4


def fit_cascade(
    bank: FeatureBank,
    crops: Crops,
    passes: tuple[PassConfig, ...],
    sample_count: int,
    rng: np.random.Generator,
) -> Graph:
    """Returns the graph from the inputs to the four feature maps of the instance decoder."""
    scenes = crops.input_maps
    inputs = bank.inputs
    heads = list(bank.heads)
    for pass_number, config in enumerate(passes, start=1):
        context = bank.make_context(heads, config.level)
        pass_ = Pass(config.level)
        losses = _LOSSES[: config.head_count]
        previous_heads = [pass_.import_map(head) for head in heads]
        bases = previous_heads or [pass_.make_constant(margin) for margin in _BASE_MARGINS]
        bases = bases[: config.head_count]
        gate = Gate(bases[0])
        if config.gate_threshold > gate.low:
            gate = Gate(
                make_max_filter(filters.make_square_taps(bases[0], 1)), config.gate_threshold + 1
            )
        sampled_pixels = _sample_pixels(
            Graph(inputs, [gate.feature_map, *bases]), gate, crops, sample_count, rng
        )
        stride = -(-sample_count // _SUBSET_SAMPLE_COUNT)
        subset_pixels = [sampled.subsample_pixels(stride) for sampled in sampled_pixels]

        candidates = (bank.levels[config.level] + FeatureSet(context, [])).import_into_pass(pass_)
        candidates += make_head_features(previous_heads) if heads else FeatureSet(bases, [])
        saab_input = pass_.import_map(bank.saab_inputs[config.level])
        candidates += _fit_saab_hops(saab_input, inputs, scenes, subset_pixels)
        taps = candidates.make_taps()
        (samples,) = extract_samples(inputs, taps, scenes, subset_pixels)
        precomputed_maps = get_dependencies([*inputs, *heads])
        selected_taps = select_within_budget(
            taps, samples, bases, losses, precomputed_maps, config.cost_budget, rng
        )

        features = samples.features[[taps.index(tap) for tap in selected_taps]]
        margins = features[[selected_taps.index(Tap(base)) for base in bases]] / LOGIT_SCALE
        residuals, weights = compute_residuals(
            *compute_head_derivatives(losses, margins, samples.targets, samples.weights)
        )
        lnt_maps = fit_lnt_maps(selected_taps, features, residuals[:2], weights, _LNT_TAP_COUNT)
        selected_taps += map(Tap, lnt_maps)

        shard_count = -(-sample_count // (2 * config.boosting.samples_per_round))
        store = SampleStore(inputs, selected_taps, scenes, sampled_pixels, shard_count)
        progress_label = f"pass {pass_number} of {len(passes)}"
        heads = fit_forest(
            store, selected_taps, bases, losses, config.boosting, rng, gate, progress_label
        ).heads
        del store

    output_pass = Pass(0)
    foreground, depth, contact = [output_pass.import_map_across_levels(head) for head in heads[:3]]
    # The height is lowered where two nuclei probably touch. The bias saturates contact at -64, so
    # lower values have no effect.
    clipped_contact = make_filter({Tap(contact): 1}, -64)
    height = filters.blur_map(make_filter({Tap(depth): 1, Tap(clipped_contact): -0.7}, -65))
    return Graph(inputs, [foreground, height, *bank.channels])


def _fit_saab_hops(
    image: FeatureMap,
    inputs: list[FeatureMap],
    scenes: Sequence[MapArrays],
    sampled_pixels: list[SampledPixels],
) -> FeatureSet:
    """Returns Saab responses of the image, and then of the local energy of those responses."""

    def fit_hop(patch: list[Tap], ac_count: int) -> list[FeatureMap]:
        (samples,) = extract_samples(inputs, patch, scenes, sampled_pixels)
        return fit_saab_maps(patch, samples.features, slice(1, 1 + ac_count))

    first_hop = fit_hop(filters.make_square_taps(image, 1), 5)
    energies = [
        filters.blur_map(filters.take_absolute_value(response)) for response in first_hop[:4]
    ]
    second_hop = [
        response
        for energy in energies
        for response in fit_hop([Tap(energy), *filters.make_ring_taps(energy, 2)], 3)
    ]
    return FeatureSet(first_hop + energies + second_hop, [])


def _sample_pixels(
    base_graph: Graph, gate: Gate, crops: Crops, sample_count: int, rng: np.random.Generator
) -> list[SampledPixels]:
    """Samples pixels that pass the gate, with a priority that grows with the current error."""
    crop_rngs = rng.spawn(len(crops))
    level = gate.feature_map.level

    def sample_crop(index: int, outputs: MapArrays) -> SampledPixels:
        head_count = len(outputs) - 1
        targets, weights = crops.targets[index]
        targets = downsample_maps(targets[:head_count], level).reshape(head_count, -1)
        weights = downsample_maps(weights, level).reshape(1, -1).repeat(head_count, axis=0)
        margins = np.stack(outputs[1:]).reshape(head_count, -1).astype(np.float32) / LOGIT_SCALE
        gradients, hessians = compute_head_derivatives(
            _LOSSES[:head_count], margins, targets, weights
        )
        priority = np.abs(gradients).sum(axis=0) + hessians[0] + _MIN_PRIORITY
        priority[outputs[0].ravel() < gate.low] = 0
        pixels, sampling_weights = sample_by_priority(
            priority, sample_count / len(crops), crop_rngs[index]
        )
        return SampledPixels(
            pixels,
            targets[:, pixels],
            weights[:, pixels] * sampling_weights,
            crops.example_indices[index],
        )

    return list(run_graph_on_scenes(base_graph, crops.input_maps, sample_crop))
