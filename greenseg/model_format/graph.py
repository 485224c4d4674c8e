"""A graph under construction. Each node is an int8 feature map, computed from earlier ones.

Only the feature maps that an output depends on are written to the model file, so a recipe may
define many more candidates than the trees finally read.
"""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MapArrays = list[NDArray[np.int8]]  # the pixel values of several feature maps
INT8_VALUES = np.arange(-128, 128)
_MAX_WEIGHT = 127
_MAX_SHIFT = 14
_sequence_numbers = itertools.count()


@dataclass(eq=False)
class Pass:
    """A group of feature maps that are computed together, at 2**level working pixels per pixel."""

    level: int
    sequence_number: int = field(default_factory=lambda: next(_sequence_numbers))
    _imports: dict["FeatureMap", "Import"] = field(default_factory=dict)

    def import_map(self, feature_map: "FeatureMap") -> "FeatureMap":
        """Returns a feature map of an earlier pass, resampled by at most one level to this pass."""
        if feature_map.pass_ is self:
            return feature_map
        if isinstance(feature_map, Import) and feature_map.source.level == feature_map.level:
            return self.import_map(feature_map.source)
        return self._imports.setdefault(feature_map, Import(self, feature_map))

    def import_map_across_levels(self, feature_map: "FeatureMap") -> "FeatureMap":
        """Imports a feature map from any level, through intermediate passes.

        Call it before defining this pass's feature maps, because it moves the pass to the end of
        the execution order.
        """
        while abs(level_difference := self.level - feature_map.level) > 1:
            level_step = level_difference // abs(level_difference)
            feature_map = Pass(feature_map.level + level_step).import_map(feature_map)
        self.sequence_number = next(_sequence_numbers)
        return self.import_map(feature_map)

    def make_constant(self, value: int) -> "FeatureMap":
        return Filter(self, {}, value, 0, False)


class Tap(NamedTuple):
    """A feature map's value `dy` rows below and `dx` columns to the right of the current pixel."""

    feature_map: "FeatureMap"
    dy: int = 0
    dx: int = 0


@dataclass(eq=False, repr=False)
class FeatureMap:
    """A node of the graph. An instance of this base class is one of the graph's inputs."""

    pass_: Pass
    sequence_number: int = field(default_factory=lambda: next(_sequence_numbers), init=False)

    @property
    def level(self) -> int:
        return self.pass_.level

    def get_sources(self) -> list["FeatureMap"]:
        return []

    def count_parameters(self) -> int:
        return 0


@dataclass(eq=False, repr=False)
class Import(FeatureMap):
    source: FeatureMap

    def get_sources(self) -> list[FeatureMap]:
        return [self.source]


@dataclass(eq=False, repr=False)
class Filter(FeatureMap):
    """Computes (bias + the weighted sum of the taps) >> shift, or its magnitude, and saturates."""

    weights: dict[Tap, int]
    bias: int
    shift: int
    absolute: bool

    def get_sources(self) -> list[FeatureMap]:
        return [tap.feature_map for tap in self.weights]

    def count_parameters(self) -> int:
        return len(self.weights) + 1


@dataclass(eq=False, repr=False)
class TapOperation(FeatureMap):
    taps: list[Tap]

    def get_sources(self) -> list[FeatureMap]:
        return [tap.feature_map for tap in self.taps]


@dataclass(eq=False, repr=False)
class MinMaxFilter(TapOperation):
    is_maximum: bool


class Argmax(TapOperation):
    """Computes the index of the largest tap. A tie gives the lowest index."""


class Select(TapOperation):
    """Selects one of the other 2, 4, 8 or 16 taps by the lowest bits of tap 0."""


@dataclass(eq=False, repr=False)
class Lookup(FeatureMap):
    tap: Tap
    table: NDArray[np.int8]  # entry 0 is the output for the input -128

    def get_sources(self) -> list[FeatureMap]:
        return [self.tap.feature_map]

    def count_parameters(self) -> int:
        return len(self.table)


class LocalBinaryPattern(TapOperation):
    """Computes a local binary pattern minus 128. Bit k is set where tap k + 1 >= tap 0."""


@dataclass(frozen=True)
class Trees:
    """Complete trees in heap order. A value above a node's threshold goes to its second child."""

    features: NDArray[np.int64]  # [tree, node]
    thresholds: NDArray[np.int8]  # [tree, node]
    leaves: NDArray[np.float64]  # [tree, leaf, head], in log-odds
    #: Trees decoded from a model file keep their stored values here, as quantize_leaves gives them.
    quantized: tuple[NDArray[np.int8], NDArray[np.int8], int] | None = None

    def __add__(self, other: "Trees") -> "Trees":
        return Trees(
            np.concatenate([self.features, other.features]),
            np.concatenate([self.thresholds, other.thresholds]),
            np.concatenate([self.leaves, other.leaves]),
        )


class Gate(NamedTuple):
    """Trees run only where the feature map is in [low, high]. Elsewhere a head equals its base."""

    feature_map: FeatureMap
    low: int = -128
    high: int = 127


@dataclass(eq=False, repr=False)
class Forest(FeatureMap):
    """Adds the trees' sum to one base feature map for each head. Its outputs are `heads`."""

    trees: Trees
    features: list[Tap]  # indexed by trees.features
    bases: list[FeatureMap]
    gate: Gate

    def __post_init__(self) -> None:
        self.heads: list[FeatureMap] = [Head(self.pass_, self) for _ in self.bases]

    def get_sources(self) -> list[FeatureMap]:
        used_maps = [self.features[index].feature_map for index in np.unique(self.trees.features)]
        return [*used_maps, *self.bases, self.gate.feature_map]

    def count_parameters(self) -> int:
        return 2 * self.trees.features.size + self.trees.leaves.size


@dataclass(eq=False, repr=False)
class Head(FeatureMap):
    forest: Forest

    def get_sources(self) -> list[FeatureMap]:
        return [self.forest]


@dataclass(frozen=True)
class Graph:
    inputs: list[FeatureMap]
    outputs: list[FeatureMap]

    def get_feature_maps(self) -> list[FeatureMap]:
        """Returns the outputs and their dependencies, without the inputs, in execution order."""
        nodes = get_dependencies(self.outputs, self.inputs)
        return sorted(nodes, key=lambda node: (node.pass_.sequence_number, node.sequence_number))

    def get_forests(self) -> list[Forest]:
        return [node for node in self.get_feature_maps() if isinstance(node, Forest)]


def get_dependencies(
    feature_maps: Iterable[FeatureMap], boundary: Iterable[FeatureMap] = ()
) -> set[FeatureMap]:
    """Returns `feature_maps` and their transitive sources, up to but excluding `boundary`."""
    excluded = set(boundary)
    visited = excluded.copy()
    stack = list(feature_maps)
    while stack:
        if (feature_map := stack.pop()) not in visited:
            visited.add(feature_map)
            stack += feature_map.get_sources()
    return visited - excluded


def make_inputs(count: int) -> list[FeatureMap]:
    input_pass = Pass(0)
    return [FeatureMap(input_pass) for _ in range(count)]


def make_untrained_graph(input_count: int, output_count: int) -> Graph:
    """Returns a placeholder for a graph that is not fitted yet. All its outputs are zero."""
    pass_ = Pass(0)
    return Graph(make_inputs(input_count), [pass_.make_constant(0) for _ in range(output_count)])


def make_filter(
    weights: Mapping[Tap, float], bias: float = 0, absolute: bool = False
) -> FeatureMap:
    """Returns the nearest integer filter, with the smallest weights that are equally accurate."""
    values = np.array(list(weights.values()), dtype=np.float64)
    # Over many taps the rounding errors average out, and small weights are summed faster.
    max_weight = _MAX_WEIGHT if len(values) <= 64 else _MAX_WEIGHT // 4
    shift = int(np.clip(np.floor(np.log2(max_weight / np.abs(values).max())), 0, _MAX_SHIFT))
    integers = np.round(values * 2**shift).clip(-_MAX_WEIGHT, _MAX_WEIGHT).astype(int)
    while shift > 0 and not (integers % 2).any():
        integers = integers // 2
        shift -= 1
    nonzero = {tap: int(weight) for tap, weight in zip(weights, integers, strict=True) if weight}
    pass_ = next(iter(weights)).feature_map.pass_
    return Filter(pass_, nonzero, round(bias * 2**shift) + (2**shift >> 1), shift, absolute)


def make_filter_bank(taps: list[Tap], kernels: NDArray, biases: NDArray) -> list[FeatureMap]:
    """Returns one filter for each row of `kernels`, which has one weight for each tap."""
    return [
        make_filter({taps[i]: kernel[i] for i in np.flatnonzero(kernel)} or {taps[0]: 1e-9}, bias)
        for kernel, bias in zip(kernels, biases, strict=True)
    ]


def make_lookup(feature_map: FeatureMap, values: NDArray) -> FeatureMap:
    """Returns a table lookup. `values` holds the output for each entry of INT8_VALUES."""
    table = np.round(values).clip(-128, 127).astype(np.int8)
    return Lookup(feature_map.pass_, Tap(feature_map), table)


def make_max_filter(taps: Iterable[Tap]) -> FeatureMap:
    tap_list = list(taps)
    return MinMaxFilter(tap_list[0].feature_map.pass_, tap_list, True)


def make_min_filter(taps: Iterable[Tap]) -> FeatureMap:
    tap_list = list(taps)
    return MinMaxFilter(tap_list[0].feature_map.pass_, tap_list, False)
