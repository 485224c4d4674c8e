"""Computes AJI, Dice, IoU, F1 and PQ from sparse overlaps, without a dense table of all pairs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

METRICS = ("aji", "dice", "iou", "f1", "pq")


@dataclass(frozen=True)
class Overlaps:
    """The intersecting pairs of objects from two label images, sorted by their ids."""

    first: NDArray[np.int64]
    second: NDArray[np.int64]
    intersection_areas: NDArray[np.float64]

    @classmethod
    def from_ids(
        cls, first_ids: NDArray, second_ids: NDArray, weights: NDArray | None = None
    ) -> "Overlaps":
        """Counts overlaps from the two ids of each pixel, or of each group of `weights` pixels."""
        keys = first_ids.astype(np.int64) << 32 | second_ids
        # Sorting runs of equal keys is much cheaper than sorting pixels.
        run_starts = np.flatnonzero(np.diff(keys, prepend=-1))
        prefix_sums = np.append(0, np.cumsum(np.ones(len(keys)) if weights is None else weights))
        unique_keys, pair_indices = np.unique(keys[run_starts], return_inverse=True)
        run_areas = np.diff(prefix_sums[np.append(run_starts, -1)])
        areas = np.bincount(pair_indices, run_areas, len(unique_keys)).astype(np.float64)
        return cls(unique_keys >> 32, unique_keys & 0xFFFFFFFF, areas)

    def compute_union_areas(
        self, first_areas: NDArray, second_areas: NDArray
    ) -> NDArray[np.float64]:
        return first_areas[self.first] + second_areas[self.second] - self.intersection_areas

    def find_best_pairs(self, iou: NDArray[np.float64]) -> NDArray[np.intp]:
        """Returns the index of each first object's pair of highest IoU. Ties go to the lower id."""
        order = np.lexsort((self.second, -iou, self.first))
        return order[np.unique(self.first[order], return_index=True)[1]]


def compute_scores(truth: NDArray, predicted: NDArray) -> dict[str, float]:
    """Compares two label images. Zero is background; object ids may be any positive integers."""
    if truth.shape != predicted.shape:
        raise ValueError(f"the truth is {truth.shape}, but the prediction is {predicted.shape}")
    true_ids, true_areas = np.unique(truth[truth > 0], return_counts=True)
    predicted_ids, predicted_areas = np.unique(predicted[predicted > 0], return_counts=True)
    if len(true_ids) == 0 or len(predicted_ids) == 0:
        return dict.fromkeys(METRICS, float(len(true_ids) == len(predicted_ids)))

    intersection = (truth > 0) & (predicted > 0)
    overlaps = Overlaps.from_ids(
        np.searchsorted(true_ids, truth[intersection]),
        np.searchsorted(predicted_ids, predicted[intersection]),
    )
    union_areas = overlaps.compute_union_areas(true_areas, predicted_areas)
    iou = overlaps.intersection_areas / union_areas
    best_pairs = overlaps.find_best_pairs(iou)
    missed_area = np.delete(true_areas, overlaps.first[best_pairs]).sum()
    spurious_area = np.delete(predicted_areas, overlaps.second[best_pairs]).sum()
    aggregated_union = union_areas[best_pairs].sum() + missed_area + spurious_area
    total_area = true_areas.sum() + predicted_areas.sum()
    matched_iou = iou[iou > 0.5]
    mean_object_count = (len(true_ids) + len(predicted_ids)) / 2
    return {
        "aji": float(overlaps.intersection_areas[best_pairs].sum() / aggregated_union),
        "dice": float(2 * intersection.sum() / total_area),
        "iou": float(intersection.sum() / (total_area - intersection.sum())),
        "f1": len(matched_iou) / mean_object_count,
        "pq": float(matched_iou.sum() / mean_object_count),
    }


def compute_mean_scores(rows: list[dict[str, float]]) -> dict[str, float]:
    return {metric: float(np.mean([row[metric] for row in rows])) for metric in METRICS}
