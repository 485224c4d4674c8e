"""MedSaab-US's label-assisted (LAG) selection, which ranks features by mutual information."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from greenseg.train.features.selection import compute_binned_sums


def compute_mutual_information(features: NDArray[np.int8], classes: NDArray) -> NDArray[np.float64]:
    """Returns the mutual information, in nats, between the class and each feature.

    `features` is [feature, sample], and is quantized to 64 bins.
    """
    joint = compute_binned_sums(features, classes == np.unique(classes)[:, None]) / len(classes)
    marginal_entropy = entr(joint.sum(axis=0)).sum(axis=1) + entr(joint.sum(axis=2)).sum(axis=0)
    return marginal_entropy - entr(joint).sum(axis=(0, 2))
