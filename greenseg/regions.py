"""Annotated regions, to which a segmentation is limited."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from greenseg import _core
from greenseg.box import Box


class Region(NamedTuple):
    """One annotation.

    Attributes:
        rings: Arrays of (x, y) vertices, in pixels from the image's top-left corner. A contour
            inside another is a hole.
        name: The name in reports.
        kind: The class name, which several regions may share.
        excluded: Subtracts the region from all others or, if there are none, from the image.
    """

    rings: Sequence[ArrayLike]
    name: str = ""
    kind: str = ""
    excluded: bool = False


class Regions:
    """Annotations for `Model.segment`. A nucleus belongs to those that contain its centroid.

    Args:
        regions: Region objects, or a mapping from names to single polygons.

    Attributes:
        names: The names of the regions that are not excluded. Repeated names are numbered.
        class_names: The class name of each of those regions.
    """

    def __init__(self, regions: Iterable[Region] | Mapping[str, ArrayLike]) -> None:
        if isinstance(regions, Mapping):
            regions = [Region([contour], name) for name, contour in regions.items()]
        self._regions = [
            region._replace(rings=[*map(_validate_contour, region.rings)]) for region in regions
        ]
        if not self._regions:
            raise ValueError("regions is empty, expected at least one region")
        for index, region in enumerate(self._regions):
            if not region.rings:
                raise ValueError(f"region {index} has no rings, expected a ring for each region")
        included = [region for region in self._regions if not region.excluded]
        self.class_names = tuple(region.kind for region in included)
        self.names = _make_unique([region.name or region.kind or "region" for region in included])

    def __reduce__(self) -> tuple[Any, ...]:
        return Regions, (self._regions,)

    def __repr__(self) -> str:
        checksum = 0
        for region in self._regions:
            content = np.vstack(region.rings).tobytes() + ascii(region[1:]).encode()
            checksum = zlib.crc32(content, checksum)
        return f"<Regions: {len(self._regions)} annotations, checksum {checksum:08x}>"

    @cached_property
    def core(self) -> _core.Annotations:
        annotations = []
        for region in self._regions:
            starts = np.cumsum([0, *map(np.size, region.rings)], dtype="u4") // 2
            annotations.append((starts, np.vstack(region.rings), region.excluded))
        return _core.Annotations(annotations)

    def downsample(self, factor: float) -> "Regions":
        """Returns the same regions on pixels that are `factor` times as wide."""
        return Regions(
            region._replace(rings=[np.divide(contour, factor) for contour in region.rings])
            for region in self._regions
        )

    def compute_bounds(self, image_box: Box) -> Box:
        """Returns the part of `image_box` that the included regions may cover."""
        contours = [
            contour for region in self._regions if not region.excluded for contour in region.rings
        ]
        if not contours:
            return image_box
        vertices = np.vstack(contours)
        low = np.floor(vertices.min(axis=0))
        high = np.ceil(vertices.max(axis=0))
        return Box(*map(int, low), *map(int, high - low)).intersect(image_box)

    def rasterize_mask(self, box: Box) -> NDArray[np.bool_]:
        """Returns a mask of the pixels of `box` that are included."""
        return self.core.rasterize_mask(box)


def _validate_contour(contour: ArrayLike) -> NDArray[np.float64]:
    vertices = np.array(contour, np.float64)
    if vertices.ndim != 2 or vertices.shape[1] != 2 or len(vertices) < 3:
        raise ValueError(
            f"a ring has shape {vertices.shape}, expected three or more (x, y) corners"
        )
    return vertices


def _make_unique(names: list[str]) -> tuple[str, ...]:
    name_counts = Counter(names)
    last_suffixes = Counter[str]()
    used_names = set(names)
    unique_names = []
    for name in names:
        candidate = name
        while name_counts[name] > 1 and candidate in used_names:
            last_suffixes[name] += 1
            candidate = f"{name} {last_suffixes[name]}"
        used_names.add(candidate)
        unique_names.append(candidate)
    return tuple(unique_names)
