"""The Discriminant Feature Test, which scores a feature by the class entropy after one split."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from greenseg.train.features.selection import Selector, compute_split_sums


def compute_dft_loss(
    features: NDArray[np.int8], targets: NDArray, weights: NDArray
) -> NDArray[np.float64]:
    """Returns the weighted entropy, in bits, of the two sides of each feature's best split."""
    class_weights = np.where(targets == np.unique(targets)[:, None], weights / weights.sum(), 0)
    sides = (side.clip(0) for side in compute_split_sums(features, class_weights))
    entropy_nats = sum(entr(side).sum(axis=0) - entr(side.sum(axis=0)) for side in sides)
    return np.min(entropy_nats, axis=1) / np.log(2)


class DFT(Selector):
    """Selects features for a classification."""

    compute_loss = staticmethod(compute_dft_loss)
