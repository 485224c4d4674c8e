"""Validates the arrays that are passed to Saab, RFT, DFT and LNT."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def validate_table(values: ArrayLike, feature_count: int | None = None) -> NDArray:
    """Returns a [sample, feature] array.

    Without `feature_count`, the table is for fitting, which needs at least 4 samples.
    """
    table = np.asarray(values)
    if table.ndim != 2 or table.dtype.kind not in "buif" or table.shape[1] == 0:
        raise ValueError(
            f"X has dtype {table.dtype} and shape {table.shape}, "
            "expected a numeric array of shape (samples, features)"
        )
    if feature_count is None and len(table) < 4:
        raise ValueError(f"X has {len(table)} samples, expected at least 4")
    if feature_count not in (None, table.shape[1]):
        raise ValueError(f"X has {table.shape[1]} features, expected {feature_count} as in fit")
    _check_finite_values("X", table)
    return table


def validate_targets(values: ArrayLike, sample_count: int) -> NDArray:
    targets = np.asarray(values)
    if targets.shape != (sample_count,):
        raise ValueError(f"y has shape {targets.shape}, expected ({sample_count},)")
    _check_finite_values("y", targets)
    return targets


def _check_finite_values(name: str, values: NDArray) -> None:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        count = np.count_nonzero(~np.isfinite(values))
        raise ValueError(f"{name} has {count} NaN or infinite values, expected only finite values")
