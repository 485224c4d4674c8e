"""Segments a labeled example, and scores the result."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from greenseg.evaluate.dataset import Example
from greenseg.evaluate.metrics import compute_scores
from greenseg.model import Model


@dataclass(frozen=True)
class Evaluation:
    example: Example
    predicted_labels: NDArray
    scores: dict[str, float]


def evaluate_example(model: Model, example: Example) -> Evaluation:
    """Segments the original pixels, and scores the result within the annotated mask."""
    pixels, annotated_mask = example.unmasked or (example.pixels, True)
    options = example.options.replace(pixel_size_um=example.pixel_size_um, channel=example.channel)
    labels = np.where(annotated_mask, model.segment(pixels, options=options).labels, 0)
    return Evaluation(example, labels, compute_scores(example.labels, labels))
