"""Fits the three graphs of the instance decoder: region score, ray offsets and instance score."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from greenseg import _core
from greenseg._core import DecoderTrace
from greenseg.evaluate.metrics import Overlaps
from greenseg.model_format import graph
from greenseg.model_format.codec import encode_model
from greenseg.model_format.decoders import OutlineDecoder
from greenseg.model_format.graph import (
    FeatureMap,
    Graph,
    MapArrays,
    Tap,
    make_filter,
    make_untrained_graph,
)
from greenseg.model_format.model_spec import ModelSpec
from greenseg.threads import map_parallel
from greenseg.train.augment.crops import LABEL_OVERSAMPLING, Crops
from greenseg.train.boosting.forests import BoostingConfig, fit_forest
from greenseg.train.boosting.losses import Loss, compute_head_derivatives, compute_residuals
from greenseg.train.data.spool import Spool
from greenseg.train.features.filters import apply_kernel, subtract_maps
from greenseg.train.features.lnt import fit_lnt_maps
from greenseg.train.features.sampling import (
    SampledPixels,
    SampleStore,
    extract_samples,
    run_graph_on_scenes,
)

_HEAD_UNITS_PER_STEP = 2  # the head's output for an offset of one ray step
_SEARCH_STEPS = np.arange(-3.5, 3.5, 0.25) + 0.125  # offsets along a ray to search for the edge
_RAY_LOSSES = (Loss(0.5, huber_delta=1.2), Loss())
_LNT_SAMPLE_COUNT = 100_000

LabeledTable = tuple[MapArrays, SampledPixels]
Labeler = Callable[[DecoderTrace, NDArray], LabeledTable]
TrainingTables = tuple[Spool[MapArrays], list[SampledPixels]]


@dataclass(frozen=True)
class InstanceConfig:
    region_scorer: BoostingConfig
    rays: tuple[BoostingConfig, ...]
    instance_scorer: BoostingConfig
    dilation_steps: float = 0  # of every outline beyond the labels, in ray steps
    #: The target score of an outline that covers nuclei but matches none, so that no foreground
    #: component is left without an instance.
    unmatched_score: float = 0


def fit_instances(
    spec: ModelSpec,
    crops: Crops,
    enlarged_crops: Crops,
    config: InstanceConfig,
    rng: np.random.Generator,
) -> ModelSpec:
    """Fits each graph to the outputs of the preceding graphs, which are already in the model.

    The instance scorer is also fitted to `enlarged_crops`. They teach it to reject the chromatin
    and background texture that the scale search would otherwise detect as small nuclei.
    """
    crop_maps, enlarged_maps = (
        Spool(
            run_graph_on_scenes(spec.pixel_graph, crop_set.input_maps, lambda _, outputs: outputs)
        )
        for crop_set in (crops, enlarged_crops)
    )

    def collect_tables(
        decoder: OutlineDecoder, labeler: Labeler, enlarged_labeler: Labeler | None = None
    ) -> TrainingTables:
        tasks = [(crops, crop_maps, labeler, index) for index in range(len(crops))]
        if enlarged_labeler:
            tasks += [
                (enlarged_crops, enlarged_maps, enlarged_labeler, index)
                for index in range(len(enlarged_crops))
            ]
        model = _core.Model(encode_model(replace(spec, decoder=decoder)))

        def label_crop(task_index: int) -> LabeledTable:
            crop_set, feature_maps, label_trace, index = tasks[task_index]
            trace = _core.record_decoder_trace(model, feature_maps[index], LABEL_OVERSAMPLING)
            table, sampled = label_trace(trace, crop_set.labels[index])
            return table, replace(sampled, image_index=crop_set.example_indices[index])

        tables = Spool[MapArrays]()
        sampled_pixels = []
        for table, sampled in map_parallel(label_crop, len(tasks)):
            if len(sampled.pixels):
                tables.append(table)
                sampled_pixels.append(sampled)
        if not sampled_pixels:
            raise ValueError(
                f"the {len(tasks)} training crops yield 0 candidate nuclei, expected at least 1; "
                "label more nuclei"
            )
        return tables, sampled_pixels

    assert isinstance(spec.decoder, OutlineDecoder)
    decoder = spec.decoder

    # With this threshold, no candidate passes the prefilter, so none is outlined.
    region_thresholds = replace(decoder.thresholds, prefilter_min_score=1)
    region_tables = collect_tables(OutlineDecoder(region_thresholds), _label_regions)
    region_scorer = _fit_table_graph(
        decoder.region_scorer,
        region_tables,
        _make_center_taps,
        (Loss(),),
        config.region_scorer,
        rng,
        "regions",
    )
    decoder = replace(decoder, region_scorer=region_scorer)

    # An adapted model's last ray graph is extended, and its earlier ones are unchanged.
    ray_graphs = decoder.ray_graphs[:-1]
    base_graph = decoder.ray_graphs[-1]
    zero_graph = make_untrained_graph(_core.RAY_FEATURE_COUNT, 2)
    # The ray graphs are fitted to the higher-scoring candidates, which become the instances.
    ray_thresholds = replace(
        decoder.thresholds, prefilter_max_gap=decoder.thresholds.prefilter_max_gap // 2
    )
    for boosting in config.rays:
        ray_decoder = replace(
            decoder, thresholds=ray_thresholds, ray_graphs=(*ray_graphs, zero_graph)
        )
        ray_tables = collect_tables(ray_decoder, _label_rays)
        ray_graph = _fit_table_graph(
            base_graph, ray_tables, _make_ray_taps, _RAY_LOSSES, boosting, rng, "rays"
        )
        ray_graphs = (*ray_graphs, ray_graph)
        base_graph = zero_graph
    decoder = replace(decoder, ray_graphs=ray_graphs)

    outline_labeler = partial(_label_outlines, unmatched_score=config.unmatched_score)
    outline_tables = collect_tables(decoder, outline_labeler, _label_outlines)
    instance_scorer = _fit_table_graph(
        decoder.instance_scorer,
        outline_tables,
        _make_center_taps,
        (Loss(),),
        config.instance_scorer,
        rng,
        "instance scores",
    )
    decoder = replace(decoder, instance_scorer=instance_scorer)
    if config.dilation_steps:
        decoder = _dilate_outlines(decoder, config.dilation_steps)
    return replace(spec, decoder=decoder)


def _dilate_outlines(decoder: OutlineDecoder, ray_steps: float) -> OutlineDecoder:
    *earlier_graphs, last_graph = decoder.ray_graphs
    offset, confidence = last_graph.outputs
    dilated_offset = make_filter(
        {Tap(offset): 1}, ray_steps * _HEAD_UNITS_PER_STEP * _core.LOGIT_SCALE
    )
    dilated_graph = Graph(last_graph.inputs, [dilated_offset, confidence])
    return replace(decoder, ray_graphs=(*earlier_graphs, dilated_graph))


def _fit_table_graph(
    base_graph: Graph,
    training_tables: TrainingTables,
    make_taps: Callable[[list[FeatureMap]], list[Tap]],
    losses: tuple[Loss, ...],
    config: BoostingConfig,
    rng: np.random.Generator,
    progress_label: str,
) -> Graph:
    tables, sampled_pixels = training_tables
    sample_count = sum(len(sampled.pixels) for sampled in sampled_pixels)
    inputs = base_graph.inputs
    pass_ = graph.Pass(0)
    taps = make_taps([pass_.import_map(input_map) for input_map in inputs])
    center_taps = [tap for tap in taps if tap.dx == 0]
    stride = -(-sample_count // _LNT_SAMPLE_COUNT)
    subset_pixels = [sampled.subsample_pixels(stride) for sampled in sampled_pixels]
    (samples,) = extract_samples(inputs, center_taps, tables, subset_pixels)
    margins = np.zeros_like(samples.targets)
    residuals, weights = compute_residuals(
        *compute_head_derivatives(losses, margins, samples.targets, samples.weights)
    )
    bases = [pass_.import_map(output) for output in base_graph.outputs]
    taps += map(Tap, [*fit_lnt_maps(center_taps, samples.features, residuals, weights, 20), *bases])
    shard_count = -(-sample_count // (2 * config.samples_per_round))
    store = SampleStore(inputs, taps, tables, sampled_pixels, shard_count)
    forest = fit_forest(store, taps, bases, losses, config, rng, progress_label=progress_label)
    return Graph(inputs, forest.heads)


def _make_center_taps(features: list[FeatureMap]) -> list[Tap]:
    return [Tap(feature) for feature in features]


def _make_ray_taps(features: list[FeatureMap]) -> list[Tap]:
    """Returns a ray's samples, their differences along it, and those of the adjacent rays."""
    sample_count = _core.RAY_SAMPLE_COUNT
    profiles = [
        features[channel * sample_count :][:sample_count]
        for channel in range(_core.DECODER_CHANNEL_COUNT)
    ]
    radial_offset = features[_core.RAY_RADIAL_OFFSET_INDEX]
    mean_intensities = [features[index] for index in _core.RAY_MEAN_INTENSITY_INDICES]
    foreground, height, *intensity_profiles = profiles
    derived = [
        subtract_maps(profile[index], profile[index + gap])
        for profile in profiles
        for gap in (1, 3)
        for index in range(sample_count - gap)
    ]
    derived += [
        subtract_maps(sample, mean)
        for profile, mean in zip(intensity_profiles, mean_intensities, strict=True)
        for sample in profile[1:-1]
    ]
    tangential = [*foreground[1::2], *height[1::2], radial_offset]
    tangential += [
        subtract_maps(profile[index], profile[index + 2])
        for profile in intensity_profiles
        for index in (1, 2, 3)
    ]
    derived += [apply_kernel(feature, [[0.25, 0, 0.5, 0, 0.25]]) for feature in tangential]
    derived += [apply_kernel(feature, [[0.5, 0, 0.5]]) for feature in tangential]
    derived += [apply_kernel(radial_offset, [[-1, 2, -1]], spacing) for spacing in (1, 2, 4)]
    neighbor_taps = [Tap(feature, 0, dx) for feature in tangential for dx in (-4, -2, 2, 4)]
    return _make_center_taps(features + derived) + neighbor_taps


class _Matches(NamedTuple):
    """Each array has an entry for each candidate, which is zero if it overlaps no true nucleus."""

    nucleus_ids: NDArray[np.int64]  # of the best match
    iou: NDArray[np.float64]
    foreground_fraction: NDArray[np.float64]  # of the candidate's area, on any nucleus


def _find_best_matches(overlaps: Overlaps, areas: NDArray, labels: NDArray) -> _Matches:
    foreground_overlap = np.where(overlaps.second > 0, overlaps.intersection_areas, 0)
    iou = foreground_overlap / overlaps.compute_union_areas(areas, np.bincount(labels.ravel()))
    best = overlaps.find_best_pairs(iou)
    nucleus_ids = np.zeros(len(areas), np.int64)
    nucleus_ids[overlaps.first[best]] = overlaps.second[best]
    best_iou = np.zeros(len(areas))
    best_iou[overlaps.first[best]] = iou[best]
    foreground_areas = np.bincount(overlaps.first, foreground_overlap, len(areas))
    return _Matches(nucleus_ids, best_iou, foreground_areas / areas.clip(1))


def _make_score_table(
    features: NDArray[np.int8], matches: _Matches, unmatched_score: float = 0
) -> LabeledTable:
    """Gives each candidate a target score: 0 well below a matching IoU, 1 near an IoU of 1."""
    quality = ((matches.iou - 0.25) / 0.65).clip(0, 1)
    scores = quality + (1 - quality) * unmatched_score * matches.foreground_fraction**2
    targets = scores.astype(np.float32)[None]
    table = np.ascontiguousarray(features.T)[:, None]
    return list(table), SampledPixels(np.arange(len(quality)), targets, np.ones_like(targets))


def _label_regions(trace: DecoderTrace, labels: NDArray) -> LabeledTable:
    basins = trace.basin_ids.repeat(LABEL_OVERSAMPLING, 0).repeat(LABEL_OVERSAMPLING, 1)
    members = trace.candidate_basin_ids
    basin_overlaps = Overlaps.from_ids(basins[basins >= 0], labels[basins >= 0])
    candidates, slots = np.nonzero(members >= 0)
    starts = np.searchsorted(basin_overlaps.first, members[candidates, slots])
    ends = np.searchsorted(basin_overlaps.first, members[candidates, slots], side="right")
    rows, range_indices = _expand_ranges(starts, ends)
    overlaps = Overlaps.from_ids(
        candidates[range_indices],
        basin_overlaps.second[rows],
        basin_overlaps.intersection_areas[rows],
    )
    areas = np.bincount(overlaps.first, overlaps.intersection_areas, len(members))
    return _make_score_table(trace.region_features, _find_best_matches(overlaps, areas, labels))


def _match_outlines(trace: DecoderTrace, labels: NDArray) -> _Matches:
    outlines, y, begin, end = trace.outline_runs.T
    x, runs = _expand_ranges(begin, end)
    areas = np.bincount(outlines[runs], minlength=len(trace.outline_features))
    return _find_best_matches(Overlaps.from_ids(outlines[runs], labels[y[runs], x]), areas, labels)


def _label_outlines(
    trace: DecoderTrace, labels: NDArray, unmatched_score: float = 0
) -> LabeledTable:
    matches = _match_outlines(trace, labels)
    return _make_score_table(trace.outline_features, matches, unmatched_score)


def _label_rays(trace: DecoderTrace, labels: NDArray) -> LabeledTable:
    """Labels each vertex with its offset to the matched nucleus's edge, and whether it is close."""
    nucleus_ids, iou, _ = _match_outlines(trace, labels)
    geometry = trace.ray_geometry.astype(np.float32).transpose(2, 0, 1)[..., None] / 256
    points = (
        geometry[:2] + geometry[2:4] * (geometry[4] + _SEARCH_STEPS) + 0.5
    ) * LABEL_OVERSAMPLING
    y, x = points.clip(0, len(labels) - 1).astype(np.int32)
    offsets = (labels[y, x] == nucleus_ids[:, None, None]).mean(axis=2) * 7 - 3.5
    vertices = points[..., len(_SEARCH_STEPS) // 2]
    is_inside_crop = ((vertices > 0) & (vertices < len(labels))).all(axis=0)

    ray_iou = np.broadcast_to(iou[:, None], offsets.shape)
    targets = np.stack([offsets * _HEAD_UNITS_PER_STEP, (ray_iou > 0.4) & (np.abs(offsets) < 1.25)])
    weights = np.stack([((ray_iou - 0.25) * 4).clip(0, 1), np.ones_like(offsets)])
    outlines, rays = np.nonzero(is_inside_crop)
    table = np.ascontiguousarray(trace.ray_features.transpose(1, 0, 2))
    pixels = outlines * table.shape[2] + _core.RAY_PADDING + rays
    targets, weights = np.array([targets, weights], np.float32)[..., outlines, rays]
    sampled = SampledPixels(pixels, targets, weights).subsample_pixels(2)
    return list(table.reshape(len(table), 1, -1)), sampled


def _expand_ranges(starts: NDArray, ends: NDArray) -> tuple[NDArray, NDArray]:
    """Returns all integers in the ranges, and the index of each integer's range."""
    lengths = ends - starts
    range_indices = np.repeat(np.arange(len(starts)), lengths)
    offsets = starts - np.cumsum(lengths) + lengths
    return np.arange(len(range_indices)) + offsets[range_indices], range_indices
