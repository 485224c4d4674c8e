"""Scores nucleus classes against labeled points."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

MATCH_RADIUS_UM = 3
_ANY_CLASS = ""  # The counters use this key for detection, regardless of class.


def match_points(points: NDArray, centers: NDArray, radius: float) -> tuple[NDArray, NDArray]:
    """Returns the indices of a maximum one-to-one matching within `radius`, of minimum distance."""
    if len(points) == 0 or len(centers) == 0:
        return np.zeros(0, int), np.zeros(0, int)
    edges = KDTree(points).sparse_distance_matrix(KDTree(centers), radius, output_type="ndarray")
    # Each point can also match a dummy node at a high cost, so that a full matching exists.
    point_indices = np.arange(len(points))
    costs = np.append(1 + edges["v"] / radius, np.full(len(points), 1e4))
    edge_rows = np.append(edges["i"], point_indices)
    edge_columns = np.append(edges["j"], len(centers) + point_indices)
    graph = coo_array((costs, np.array((edge_rows, edge_columns), np.int32))).tocsr()
    rows, columns = min_weight_full_bipartite_matching(graph)
    return rows[columns < len(centers)], columns[columns < len(centers)]


class ClassScores:
    """Accumulates each class's F1 over images. A missed nucleus is a false negative of its class.

    A point of a class that the model does not have is excluded, as is its matched nucleus.
    """

    def __init__(self, class_names: Sequence[str]) -> None:
        self.class_names = class_names
        self.compared_count = 0
        self.unknown_class_counts = Counter[str]()
        self._correct_counts = Counter[str]()
        self._total_counts = Counter[str]()

    def add_image(
        self, true_classes: NDArray, predicted_classes: NDArray, matches: tuple[NDArray, NDArray]
    ) -> None:
        """Adds one image: the classes of its points, those of its nuclei, and their matching."""
        matched_true = true_classes[matches[0]]
        matched_predicted = predicted_classes[matches[1]]
        is_known = np.isin(matched_true, self.class_names)
        self._total_counts.update([*true_classes.tolist(), *predicted_classes.tolist()])
        self._total_counts.subtract(matched_predicted[~is_known].tolist())
        self._correct_counts.update(matched_predicted[matched_predicted == matched_true].tolist())
        self._total_counts[_ANY_CLASS] += len(true_classes) + len(predicted_classes)
        self._correct_counts[_ANY_CLASS] += len(matched_predicted)
        self.compared_count += int(is_known.sum())
        self.unknown_class_counts.update(
            true_classes[~np.isin(true_classes, self.class_names)].tolist()
        )

    def compute_scores(self) -> dict[str, Any]:
        """Returns the scores. "agreement" uses only matches, so it suits sparse annotations."""

        def compute_f1(name: str) -> float:
            return 2 * self._correct_counts[name] / max(self._total_counts[name], 1)

        f1_by_class = {name: compute_f1(name) for name in self.class_names}
        present_f1 = [f1_by_class[name] for name in self.class_names if self._total_counts[name]]
        correct_count = sum(self._correct_counts[name] for name in self.class_names)
        return {
            "class_f1": f1_by_class,
            "mean_f1": float(np.mean(present_f1 or [0])),
            "detection_f1": compute_f1(_ANY_CLASS),
            "agreement": correct_count / max(self.compared_count, 1),
        }
