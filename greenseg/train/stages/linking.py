"""Fits the three graphs that link the 2D sections of a stack into 3D objects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from greenseg import _core
from greenseg.evaluate.metrics import Overlaps
from greenseg.model_format import graph
from greenseg.model_format.codec import encode_model
from greenseg.model_format.graph import FeatureMap, Graph, Tap
from greenseg.model_format.model_spec import Linking, ModelSpec
from greenseg.train.boosting.forests import fit_plain_forest

_MIN_OVERLAP_FRACTION = 0.25  # of a section's area, for it to be matched to a nucleus
_MAX_REMAINING_PLANES = 5  # the limit on the predicted number of planes before or after a section
_MIN_MATCHED_SECTION_COUNT = 20
_XGBOOST_PARAMETERS: dict[str, object] = {
    "max_depth": 5,
    "eta": 0.12,
    "colsample_bytree": 0.4,
    "min_child_weight": 5,
    "lambda": 10,
}


@dataclass(frozen=True)
class SegmentedStack:
    stack: _core.Stack
    labels: NDArray[np.int32]
    weight: float


def fit_linking(spec: ModelSpec, examples: Sequence[SegmentedStack]) -> Linking:
    untrained_model = _core.Model(encode_model(replace(spec, linking=Linking())))
    tables = [example.stack.relink(untrained_model) for example in examples]
    section_targets = [_compute_section_targets(example) for example in examples]
    nucleus_ids, log_radius_ratios, planes_before, planes_after = map(
        np.concatenate, zip(*section_targets, strict=True)
    )
    section_features = np.vstack([table[0] for table in tables])
    weights = _repeat_weights(examples, [table[0] for table in tables])
    is_matched = nucleus_ids > 0
    if is_matched.sum() < _MIN_MATCHED_SECTION_COUNT:
        raise ValueError(
            f"{is_matched.sum()} of the sections detected in the planes match a labeled nucleus, "
            f"expected at least {_MIN_MATCHED_SECTION_COUNT}"
        )
    inputs, taps = _make_table_inputs(section_features)
    heads = [_fit_head(taps, section_features, is_matched, weights, 100)]
    # The core reads these heads in units of 1/16.
    for target in (4 * log_radius_ratios, planes_before, planes_after):
        heads.append(
            _fit_head(
                taps,
                section_features[is_matched],
                target[is_matched],
                weights[is_matched],
                70,
                is_regression=True,
            )
        )

    id_pairs = [
        targets[0][example.stack.get_overlaps()]
        for example, targets in zip(examples, section_targets, strict=True)
    ]
    first_ids, second_ids = np.vstack(id_pairs).T
    link_features = np.vstack([table[1] for table in tables])
    # An unmatched section is removed afterward, so its links have a low weight.
    are_both_matched = (first_ids > 0) & (second_ids > 0)
    weights = _repeat_weights(examples, id_pairs) * np.where(are_both_matched, 1, 0.15)
    weights *= np.where((first_ids != second_ids) & are_both_matched, 1.5, 1)
    is_linked = (first_ids == second_ids) & are_both_matched
    linking = Linking(Graph(inputs, heads), _fit_scorer(link_features, is_linked, weights, 160))

    proposal_model = _core.Model(encode_model(replace(spec, linking=linking)))
    object_tables = [example.stack.relink(proposal_model)[2] for example in examples]
    target_scores = np.concatenate(
        [
            _compute_target_scores(example, len(table))
            for example, table in zip(examples, object_tables, strict=True)
        ]
    )
    weights = _repeat_weights(examples, object_tables)
    return replace(
        linking, object_graph=_fit_scorer(np.vstack(object_tables), target_scores, weights, 50)
    )


def _repeat_weights(examples: Sequence[SegmentedStack], tables: Sequence[NDArray]) -> NDArray:
    """Returns each example's weight once for each row of its table."""
    return np.repeat([example.weight for example in examples], [*map(len, tables)]).astype(float)


def _make_table_inputs(table: NDArray) -> tuple[list[FeatureMap], list[Tap]]:
    inputs = graph.make_inputs(table.shape[1])
    pass_ = graph.Pass(0)
    return inputs, [Tap(pass_.import_map(input_map)) for input_map in inputs]


def _fit_head(
    taps: list[Tap],
    table: NDArray,
    target: NDArray,
    weights: NDArray,
    tree_count: int,
    is_regression: bool = False,
) -> FeatureMap:
    """Fits a forest with the squared error if `is_regression`, and else with the logistic loss."""
    parameters = dict(_XGBOOST_PARAMETERS)
    if is_regression:
        parameters |= {"objective": "reg:squarederror", "base_score": 0}
    return fit_plain_forest(taps, table.T, target, tree_count, parameters, weights).heads[0]


def _fit_scorer(table: NDArray, target: NDArray, weights: NDArray, tree_count: int) -> Graph:
    inputs, taps = _make_table_inputs(table)
    return Graph(inputs, [_fit_head(taps, table, target, weights, tree_count)])


def _compute_section_targets(example: SegmentedStack) -> tuple[NDArray, ...]:
    """Returns four arrays with an entry for each section.

    They are the matched nucleus's id or 0, log2 of the true radius over the detected radius, and
    the number of the nucleus's planes before and after the section.
    """
    sections, z, y, begin, end = example.stack.get_section_runs().T
    lengths = end - begin
    runs = np.repeat(np.arange(len(z)), lengths)
    x = np.arange(len(runs)) + (begin - np.cumsum(lengths) + lengths)[runs]
    overlaps = Overlaps.from_ids(sections[runs], example.labels[z[runs], y[runs], x])
    areas = np.bincount(sections, lengths)
    planes = z[np.unique(sections, return_index=True)[1]]
    best = overlaps.find_best_pairs(np.where(overlaps.second > 0, overlaps.intersection_areas, 0))
    is_matched = overlaps.intersection_areas[best] > _MIN_OVERLAP_FRACTION * areas
    nucleus_ids = np.where(is_matched, overlaps.second[best], 0)
    id_count = example.labels.max() + 1
    true_areas = np.array(
        [np.bincount(plane.ravel(), minlength=id_count) for plane in example.labels]
    )
    log_radius_ratios = np.log2(true_areas[planes, nucleus_ids] / areas).clip(-2, 1.2) / 2
    cumulative_planes = np.cumsum(true_areas > 0, axis=0)
    planes_before = cumulative_planes[planes, nucleus_ids] - 1
    planes_after = cumulative_planes[-1, nucleus_ids] - cumulative_planes[planes, nucleus_ids]
    return (
        nucleus_ids,
        log_radius_ratios,
        planes_before.clip(0, _MAX_REMAINING_PLANES),
        planes_after.clip(0, _MAX_REMAINING_PLANES),
    )


def _compute_target_scores(example: SegmentedStack, proposal_count: int) -> NDArray:
    """Returns 1 for a proposal that is a nucleus's best match with enough IoU; 0 for a fragment."""
    black_plane = np.zeros((*example.labels.shape[1:], 1), np.float32)
    predicted = np.stack([example.stack.rasterize_plane(black_plane) for _ in example.labels])
    intersection = (predicted > 0) & (example.labels > 0)
    overlaps = Overlaps.from_ids(example.labels[intersection], predicted[intersection])
    unions = overlaps.compute_union_areas(
        np.bincount(example.labels.ravel()), np.bincount(predicted.ravel())
    )
    iou = overlaps.intersection_areas / unions
    best = overlaps.find_best_pairs(iou)
    scores = np.zeros(proposal_count + 1)
    np.maximum.at(scores, overlaps.second[best], ((iou[best] - 0.15) / 0.3).clip(0, 1))
    return scores[1:]
