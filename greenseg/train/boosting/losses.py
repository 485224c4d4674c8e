"""The loss functions of a forest's heads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, huber


@dataclass(frozen=True)
class Loss:
    """The Huber loss if `huber_delta` is set, and else the logistic loss for targets in [0, 1]."""

    weight: float = 1
    huber_delta: float | None = None

    def compute_value(self, margin: NDArray, target: NDArray) -> NDArray:
        if self.huber_delta is not None:
            return self.weight * huber(self.huber_delta, margin - target)
        return self.weight * (np.logaddexp(0, margin) - target * margin)

    def compute_derivatives(self, margin: NDArray, target: NDArray) -> tuple[NDArray, NDArray]:
        if self.huber_delta is not None:
            clipped_residual = (margin - target).clip(-self.huber_delta, self.huber_delta)
            return self.weight * clipped_residual, np.full_like(margin, self.weight)
        probability = expit(margin)
        gradient = self.weight * (probability - target)
        hessian = self.weight * (probability * (1 - probability) + 0.003)
        return gradient, hessian


def compute_total_loss(
    losses: Sequence[Loss], margins: NDArray, targets: NDArray, weights: NDArray
) -> float:
    return sum(
        float((loss.compute_value(margin, target) * weight).sum(dtype=np.float64))
        for loss, margin, target, weight in zip(losses, margins, targets, weights, strict=True)
    )


def compute_head_derivatives(
    losses: Sequence[Loss], margins: NDArray, targets: NDArray, weights: NDArray
) -> tuple[NDArray, NDArray]:
    """Returns the weighted gradients and hessians, each [head, sample]."""
    derivatives = [
        loss.compute_derivatives(margin, target)
        for loss, margin, target in zip(losses, margins, targets, strict=True)
    ]
    gradients, hessians = zip(*derivatives, strict=True)
    return np.stack(gradients) * weights, np.stack(hessians) * weights


def compute_residuals(gradients: NDArray, hessians: NDArray) -> tuple[NDArray, NDArray]:
    """Returns targets and sample weights with which least squares ranks splits as boosting does."""
    head_fractions = hessians.sum(axis=1, keepdims=True) / hessians.sum() + 1e-9
    weights = hessians.sum(axis=0) + 1e-9
    return -gradients / np.sqrt(head_fractions) / weights, weights
