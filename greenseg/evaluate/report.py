"""Renders the evaluation report: each image's scores, and the worst images with errors in color."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from skimage.segmentation import find_boundaries

from greenseg.evaluate.evaluation import Evaluation
from greenseg.evaluate.metrics import METRICS, Overlaps, compute_mean_scores
from greenseg.export import page
from greenseg.export.page import Html, make_tag
from greenseg.modality import Modality

_CATEGORY_COLORS = {
    "matched": (0, 200, 0),
    "missed": (0, 120, 255),
    "false": (255, 30, 30),
    "split": (255, 210, 0),
    "merged": (255, 0, 255),
    "poorly outlined": (0, 225, 225),
}
_MAX_FIGURE_SIDE_PX = 1400


def classify_errors(truth: NDArray, predicted: NDArray) -> dict[str, tuple[NDArray, NDArray]]:
    """Maps each category to a label image and the ids of that image's objects in the category.

    A split true object contains most of two or more predicted objects. A merged predicted object
    contains most of two or more true objects.
    """
    intersection = (truth > 0) & (predicted > 0)
    overlaps = Overlaps.from_ids(truth[intersection], predicted[intersection])
    true_ids = overlaps.first
    predicted_ids = overlaps.second
    true_areas = np.bincount(truth.ravel())
    predicted_areas = np.bincount(predicted.ravel())
    is_match = (
        overlaps.intersection_areas > overlaps.compute_union_areas(true_areas, predicted_areas) / 2
    )
    is_inside_true = overlaps.intersection_areas > predicted_areas[predicted_ids] / 2
    is_inside_predicted = overlaps.intersection_areas > true_areas[true_ids] / 2
    split_ids = np.flatnonzero(np.bincount(true_ids[is_inside_true]) > 1)
    merged_ids = np.flatnonzero(np.bincount(predicted_ids[is_inside_predicted]) > 1)
    is_split_or_merged = (np.isin(true_ids, split_ids) & is_inside_true) | (
        np.isin(predicted_ids, merged_ids) & is_inside_predicted
    )
    is_associated = is_inside_true | is_inside_predicted | is_match
    matched_ids = np.setdiff1d(predicted_ids[is_match], predicted_ids[is_split_or_merged])
    missed_ids = np.setdiff1d(np.flatnonzero(true_areas), [0, *true_ids[is_associated]])
    false_ids = np.setdiff1d(np.flatnonzero(predicted_areas), [0, *predicted_ids[is_associated]])
    poorly_outlined_ids = np.setdiff1d(
        predicted_ids[is_associated], predicted_ids[is_match | is_split_or_merged]
    )
    return {
        "matched": (predicted, matched_ids),
        "missed": (truth, missed_ids),
        "false": (predicted, false_ids),
        "split": (truth, split_ids),
        "merged": (predicted, merged_ids),
        "poorly outlined": (predicted, poorly_outlined_ids),
    }


def render_report(
    model_name: str,
    modality: Modality,
    scores_by_image: dict[str, dict[str, float]],
    worst_results: list[Evaluation],
) -> bytes:
    main_metric = modality.primary_metric
    return page.render_document(
        f"{model_name} on {len(scores_by_image)} images",
        _render_score_table([("Mean", compute_mean_scores(list(scores_by_image.values())))]),
        make_tag("h2", f"The worst {len(worst_results)}, by {main_metric}"),
        *(element for result in worst_results for element in _render_section(result, modality)),
        make_tag("h2", "All images"),
        _render_score_table(sorted(scores_by_image.items(), key=lambda row: row[1][main_metric])),
    )


def _render_score_table(rows: list[tuple[str, dict[str, float]]]) -> Html:
    return page.make_table(
        ("Image", *METRICS),
        ((name, *(f"{scores[metric]:.3f}" for metric in METRICS)) for name, scores in rows),
    )


def _render_section(result: Evaluation, modality: Modality) -> Iterator[Html]:
    main_metric = modality.primary_metric
    example = result.example
    categories = classify_errors(example.labels, result.predicted_labels)
    display_rgb = modality.to_display_rgb(example.pixels, example.channel)
    overlay = display_rgb.copy()
    overlay[find_boundaries(example.labels, mode="inner")] = 255
    for category, (labels, ids) in categories.items():
        color = _CATEGORY_COLORS[category]
        category_labels = np.where(np.isin(labels, ids), labels, 0)
        if category != "matched":
            mask = category_labels > 0
            overlay[mask] = 0.6 * overlay[mask] + 0.4 * np.array(color)
        overlay[find_boundaries(category_labels, mode="inner")] = color
    yield make_tag("h3", f"{example.name}: {main_metric} {result.scores[main_metric]:.3f}")
    yield make_tag(
        "p",
        *(
            page.join_html(
                [page.make_swatch(_CATEGORY_COLORS[category]), f" {len(ids)} {category}\u2003"]
            )
            for category, (_, ids) in categories.items()
        ),
    )
    for rgb, caption in ((display_rgb, "The image"), (overlay, "The labels' outlines are white")):
        thumbnail = Image.fromarray(rgb)
        thumbnail.thumbnail((_MAX_FIGURE_SIDE_PX, _MAX_FIGURE_SIDE_PX))
        yield page.make_figure(np.asarray(thumbnail), 520, caption, "jpeg")
