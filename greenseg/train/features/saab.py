"""The Saab transform (Kuo et al. 2019): a patch's mean, then the rest's principal components."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from greenseg.model_format.graph import FeatureMap, Tap, make_filter_bank
from greenseg.train.features.validation import validate_table

_OUTPUT_STD = 24  # the standard deviation that each response is scaled to, in int8 levels


def fit_saab_kernels(patches: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns orthonormal kernels, DC first, and each response's variance.

    `patches` is [tap, sample].
    """
    size = len(patches)
    covariance = np.atleast_2d(np.cov(patches))
    ac_projection = np.eye(size) - 1 / size
    variances, vectors = np.linalg.eigh(ac_projection @ covariance @ ac_projection)
    kernels = np.vstack([np.full(size, size**-0.5), vectors.T[np.argsort(-variances)[: size - 1]]])
    kernels *= np.sign(kernels[np.arange(size), np.abs(kernels).argmax(axis=1)])[:, None]
    return kernels, np.einsum("ki,ij,kj->k", kernels, covariance, kernels)


def fit_saab_weights(patches: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns the kernels and biases that center each response and scale it to the int8 range."""
    kernels, variances = fit_saab_kernels(patches)
    kernels *= _OUTPUT_STD / np.sqrt(variances.clip(1))[:, None]
    return kernels, -kernels @ patches.mean(axis=1)


def fit_saab_maps(
    taps: list[Tap], patches: NDArray, components: slice = slice(None)
) -> list[FeatureMap]:
    """Returns the responses as filters on `taps`, whose sampled values are `patches`."""
    kernels, biases = fit_saab_weights(patches)
    return make_filter_bank(taps, kernels[components], biases[components])


def fit_pca_maps(taps: list[Tap], patches: NDArray, component_count: int) -> list[FeatureMap]:
    """Returns the first principal components, without removing the DC, as MedSaab-US does."""
    variances, vectors = np.linalg.eigh(np.cov(patches.astype(np.float32), dtype=np.float32))
    scaled_vectors = vectors * (_OUTPUT_STD / np.sqrt(variances.clip(1)))
    kernels = scaled_vectors.T[::-1][:component_count].astype(np.float64)
    return make_filter_bank(taps, kernels, -kernels @ patches.mean(axis=1))


class Saab:
    """Each row of X is one flattened patch. The responses are the DC, then the strongest ACs.

    With `bias`, one constant is added that keeps every response to the fitted data non-negative.
    """

    def __init__(self, components: int | None = None, bias: bool = False) -> None:
        self.components = components
        self.bias = bias

    def fit(self, X: ArrayLike, y: object = None) -> "Saab":
        patches = validate_table(X).astype(np.float64)
        kernels, variances = fit_saab_kernels(patches.T)
        self.kernels_ = kernels[: self.components]
        self.variances_ = variances[: self.components]
        self.bias_ = float(np.linalg.norm(patches, axis=1).max()) if self.bias else 0.0
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        return validate_table(X, self.kernels_.shape[1]) @ self.kernels_.T + self.bias_
