"""Scores an immunostain's grades against points that are labeled `positive` or `negative`."""

from collections import Counter
from pathlib import Path

import numpy as np

from greenseg.evaluate.class_metrics import match_points
from greenseg.evaluate.dataset import find_pairs
from greenseg.io.image_file import read_image
from greenseg.io.points import read_class_annotations
from greenseg.model import Model

_MATCH_RADIUS_UM = 4


def score_positivity(model: Model, directory: Path, pixel_size_um: float) -> dict[str, float]:
    """Segments a dataset with no options, and compares the result with its points.

    `pixel_size_um` only converts the matching radius to pixels.

    Returns:
        For each grade, `recall_<grade>`, the fraction of its points that match any nucleus, and
        `f1_<grade>`, for which the grade must also agree. `index_error` is the mean absolute error
        of an image's positive percentage, and `index_bias` is the mean signed error.
    """
    counts: Counter[tuple[str, str]] = Counter()
    index_errors = []
    for pair in find_pairs(directory, classes=True)[0]:
        points, true_grades, _ = read_class_annotations(pair.labels)
        result = model.segment(read_image(pair.image).pixels)
        grades = np.where(result.measurements["positive"] > 0, "positive", "negative")
        point_indices, nucleus_indices = match_points(
            points, result.values[:, :2], _MATCH_RADIUS_UM / pixel_size_um
        )
        matched_grades = true_grades[point_indices]
        correct_grades = matched_grades[matched_grades == grades[nucleus_indices]]
        for name, values in (
            ("true", true_grades),
            ("predicted", grades),
            ("matched", matched_grades),
            ("correct", correct_grades),
        ):
            counts.update((name, grade) for grade in values.tolist())
        if len(points):
            true_percent = 100 * np.mean(true_grades == "positive")
            index_errors.append((result.summary["positive_percent"] or 0) - true_percent)

    scores = {}
    for grade in ("positive", "negative"):
        true_count = counts["true", grade]
        total_count = true_count + counts["predicted", grade]
        scores[f"recall_{grade}"] = counts["matched", grade] / max(true_count, 1)
        scores[f"f1_{grade}"] = 2 * counts["correct", grade] / max(total_count, 1)
    scores["index_error"] = float(np.mean(np.abs(index_errors)))
    scores["index_bias"] = float(np.mean(index_errors))
    return scores
