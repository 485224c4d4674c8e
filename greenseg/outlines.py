"""The contours of a label image's objects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from greenseg import _core


@dataclass(frozen=True)
class Outlines(Sequence[list[NDArray[np.int32]]]):
    """Entry i has the contours of the object with id i + 1: its exterior, then any holes.

    A contour is an array of (x, y) vertices along pixel edges, and does not repeat its first.
    """

    ids: NDArray[np.uint32]  # the object id of each contour, in ascending order
    starts: NDArray[np.uint32]  # contour i is vertices[starts[i] : starts[i + 1]]
    vertices: NDArray[np.int32]

    @classmethod
    def from_labels(cls, labels: NDArray[np.uint32]) -> "Outlines":
        return cls(*_core.trace_contours(labels))

    def __len__(self) -> int:
        return int(self.ids[-1]) if len(self.ids) else 0

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[item_index] for item_index in range(len(self))[index]]
        object_id = range(len(self))[index] + 1
        begin, end = self.ids.searchsorted(np.array([object_id, object_id + 1], np.uint32))
        return [self.vertices[self.starts[i] : self.starts[i + 1]] for i in range(begin, end)]

    def get_arrays(self) -> tuple[NDArray, NDArray, NDArray]:
        return self.ids, self.starts, self.vertices

    def iter_contours(self) -> Iterator[tuple[int, NDArray[np.int32]]]:
        """Yields each contour with the id of its object."""
        starts = self.starts.tolist()
        for index, object_id in enumerate(self.ids.tolist()):
            yield object_id, self.vertices[starts[index] : starts[index + 1]]
