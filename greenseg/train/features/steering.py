"""Elongated filters at eight angles, and neighborhoods that follow the tissue's orientation.

Crowded nuclei lie side by side, and the faint gaps between them are detectable only along their
length. Steering also lets a tree learn such a pattern once for all angles.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from greenseg.model_format.graph import (
    Argmax,
    FeatureMap,
    Pass,
    Select,
    Tap,
    make_filter,
    make_max_filter,
    make_min_filter,
)
from greenseg.train.features.filters import blur_repeatedly, subtract_maps

_DIRECTIONS = np.exp(1j * np.pi * np.arange(8) / 8)  # as x + iy
_HALF_LENGTH_PX = 4


@dataclass(frozen=True)
class Orientation:
    """At each pixel, the index of the direction that is parallel to the nearby edges."""

    direction_index: FeatureMap

    def select_neighbor(
        self, images: FeatureMap | Sequence[FeatureMap], parallel: float = 0, normal: float = 0
    ) -> FeatureMap:
        """Returns the neighbor at an offset, in pixels, in the rotated coordinate system.

        `images` is one feature map, or one for each direction.
        """
        image_by_direction = (
            [images] * len(_DIRECTIONS) if isinstance(images, FeatureMap) else images
        )
        taps = (
            _make_tap(image, direction * (parallel + 1j * normal))
            for image, direction in zip(image_by_direction, _DIRECTIONS, strict=True)
        )
        return Select(self.direction_index.pass_, [Tap(self.direction_index), *taps])

    def select_opposite_neighbors(
        self, images: FeatureMap | Sequence[FeatureMap], parallel: float = 0, normal: float = 0
    ) -> list[FeatureMap]:
        """Returns the maximum and minimum of two opposite neighbors, as orientation is unsigned."""
        return _make_max_and_min(
            [self.select_neighbor(images, sign * parallel, sign * normal) for sign in (1, -1)]
        )


def make_oriented_maps(image: FeatureMap) -> tuple[Orientation, list[FeatureMap]]:
    """Returns the image's orientation, and its lines, edges and ridges at that and at any angle."""
    edges = _make_lines_and_edges(Pass(0).import_map(image))[1]
    half_pass = Pass(1)
    energies = [blur_repeatedly(half_pass.import_map(edge), (1, 2)) for edge in edges]
    pass_ = Pass(0)
    energies = [*map(pass_.import_map, energies)]
    image = pass_.import_map(image)
    orientation = Orientation(Argmax(pass_, [*map(Tap, energies)]))

    lines, edges = _make_lines_and_edges(image)
    ridges = [
        make_filter(
            {
                Tap(line): 4,
                _make_tap(line, 1.5j * direction): -2,
                _make_tap(line, -1.5j * direction): -2,
            }
        )
        for line, direction in zip(lines, _DIRECTIONS, strict=True)
    ]
    max_energy, min_energy = _make_max_and_min(energies)
    line, edge, ridge = map(orientation.select_neighbor, (lines, edges, ridges))
    feature_maps = [max_energy, subtract_maps(max_energy, min_energy, 2), line, edge, ridge]
    feature_maps.append(subtract_maps(line, image))
    for responses in (lines, edges, ridges):
        feature_maps += _make_max_and_min(responses)
    for distance in (2, 3, 5):
        neighbors = orientation.select_opposite_neighbors(lines, normal=distance)
        feature_maps += [subtract_maps(neighbor, line) for neighbor in neighbors]
        feature_maps += orientation.select_opposite_neighbors(ridges, normal=distance)
        feature_maps += orientation.select_opposite_neighbors(edges, normal=distance)
    for response in (ridge, edge):  # These detect a boundary on each side of the pixel.
        side_taps = (
            [
                Tap(orientation.select_neighbor(response, normal=sign * distance))
                for distance in (1, 2, 3, 4, 6)
            ]
            for sign in (1, -1)
        )
        feature_maps += _make_max_and_min(map(make_max_filter, side_taps))
    return orientation, feature_maps


def make_steered_context(orientation: Orientation, heads: list[FeatureMap]) -> list[FeatureMap]:
    """Returns the previous pass's predictions along the orientation, and beside that line."""
    orientation = Orientation(heads[0].pass_.import_map(orientation.direction_index))
    feature_maps = []
    for head in heads:
        neighbors = orientation.select_opposite_neighbors(head, parallel=3)
        neighbors += orientation.select_opposite_neighbors(head, parallel=7)
        mean = make_filter(dict.fromkeys(map(Tap, [head, *neighbors]), 0.2))
        feature_maps += [*neighbors, mean]
        feature_maps += [
            subtract_maps(neighbor, mean)
            for distance in (2, 4)
            for neighbor in orientation.select_opposite_neighbors(mean, normal=distance)
        ]
    return feature_maps


def _make_lines_and_edges(image: FeatureMap) -> tuple[list[FeatureMap], list[FeatureMap]]:
    lines = []
    edges = []
    for direction in _DIRECTIONS:
        steps = range(-_HALF_LENGTH_PX, _HALF_LENGTH_PX + 1)
        taps = dict.fromkeys(_make_tap(image, step * direction) for step in steps)
        line = make_filter(dict.fromkeys(taps, 1 / len(taps)))
        lines.append(line)
        edge_weights = {_make_tap(line, 1j * direction): 2, _make_tap(line, -1j * direction): -2}
        edges.append(make_filter(edge_weights, absolute=True))
    return lines, edges


def _make_tap(image: FeatureMap, offset: complex) -> Tap:
    return Tap(image, round(offset.imag), round(offset.real))


def _make_max_and_min(images: Iterable[FeatureMap]) -> list[FeatureMap]:
    taps = [*map(Tap, images)]
    return [make_max_filter(taps), make_min_filter(taps)]
