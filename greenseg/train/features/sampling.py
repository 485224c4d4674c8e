"""Extracts training samples: the features that the core computes at selected pixels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from greenseg import _core
from greenseg.model_format.graph import FeatureMap, Graph, MapArrays, Tap
from greenseg.model_format.operations import encode_graph
from greenseg.threads import map_parallel
from greenseg.train.data.spool import Spool, Subset
from greenseg.train.features import _scan

T = TypeVar("T")
_SAMPLES_PER_BATCH = 300_000


@dataclass(frozen=True)
class SampledPixels:
    """The flat indices of some pixels of one scene, with the targets at each."""

    pixels: NDArray[np.int64]
    targets: NDArray[np.float32]  # [head, sample]
    weights: NDArray[np.float32]  # [head, sample]
    image_index: int = 0  # of the labeled image that the scene was generated from

    @classmethod
    def from_indices(cls, pixels: NDArray[np.int64]) -> "SampledPixels":
        """Returns unlabeled samples."""
        empty = np.zeros((0, len(pixels)), np.float32)
        return cls(pixels, empty, empty)

    def subsample_pixels(self, stride: int) -> "SampledPixels":
        subset = np.s_[..., ::stride]
        return SampledPixels(
            self.pixels[subset], self.targets[subset], self.weights[subset], self.image_index
        )


@dataclass(frozen=True)
class Samples:
    features: NDArray[np.int8]  # [feature, sample]
    targets: NDArray[np.float32]
    weights: NDArray[np.float32]
    image_indices: NDArray[np.intp]


def run_graph_on_scenes(
    graph: Graph, scenes: Sequence[MapArrays], callback: Callable[[int, MapArrays], T]
) -> Iterator[T]:
    """Yields the results of `callback` on each scene's index and the graph's outputs for it."""
    encoded_graph = encode_graph(graph)
    idle_runners: list[_core.Graph] = []

    def process_scene(index: int) -> T:
        try:
            runner = idle_runners.pop()
        except IndexError:
            runner = _core.Graph(encoded_graph)
        outputs = runner.run(scenes[index])
        idle_runners.append(runner)
        return callback(index, outputs)

    return map_parallel(process_scene, len(scenes))


def sample_by_priority(
    priority: NDArray, expected_count: float, rng: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Returns about `expected_count` indices, and the weights that keep the loss unbiased."""
    scale = expected_count / max(priority.sum(dtype=np.float64), 1e-9)
    probabilities = np.minimum(priority * scale, 1)
    indices = np.flatnonzero(rng.random(len(probabilities), dtype=np.float32) < probabilities)
    return indices, (1 / probabilities[indices]).astype(np.float32)


def extract_samples(
    inputs: list[FeatureMap],
    taps: list[Tap],
    scenes: Sequence[MapArrays],
    sampled_pixels: list[SampledPixels],
    shard_count: int = 1,
) -> list[Samples]:
    """Returns the taps' values at each scene's pixels, in shards that each cover all scenes.

    A tap outside a scene reads the nearest pixel of its feature map.
    """
    feature_maps = list(dict.fromkeys(tap.feature_map for tap in taps))
    map_indices = np.array([feature_maps.index(tap.feature_map) for tap in taps])
    dy, dx = np.array([(tap.dy, tap.dx) for tap in taps]).T
    pad_y, pad_x = int(np.abs(dy).max()), int(np.abs(dx).max())
    counts = [
        [len(sampled.pixels[shard::shard_count]) for sampled in sampled_pixels]
        for shard in range(shard_count)
    ]
    ends = np.cumsum(counts, axis=1)
    tables = [np.empty((len(taps), shard_ends[-1]), np.int8) for shard_ends in ends]

    def gather_scene(index: int, outputs: MapArrays) -> None:
        height, width = outputs[0].shape
        stacked = np.empty((len(outputs), height + 2 * pad_y, width + 2 * pad_x), np.int8)
        for output, padded in zip(outputs, stacked, strict=True):
            cv2.copyMakeBorder(output, pad_y, pad_y, pad_x, pad_x, cv2.BORDER_REPLICATE, padded)
        offsets = map_indices * stacked[0].size + (dy + pad_y) * stacked.shape[2] + dx + pad_x
        pixels = np.concatenate(
            [sampled_pixels[index].pixels[shard::shard_count] for shard in range(shard_count)]
        )
        pixels += pixels // width * 2 * pad_x
        values = np.empty((len(taps), len(pixels)), np.int8)
        _scan.gather_taps(stacked.ravel(), offsets, pixels, values)
        for shard, table in enumerate(tables):
            count = counts[shard][index]
            end = ends[shard, index]
            table[:, end - count : end] = values[:, :count]
            values = values[:, count:]

    list(run_graph_on_scenes(Graph(inputs, feature_maps), scenes, gather_scene))
    return [
        Samples(
            table,
            np.hstack([sampled.targets[:, shard::shard_count] for sampled in sampled_pixels]),
            np.hstack([sampled.weights[:, shard::shard_count] for sampled in sampled_pixels]),
            np.repeat([sampled.image_index for sampled in sampled_pixels], counts[shard]),
        )
        for shard, table in enumerate(tables)
    ]


class SampleStore(Sequence[Samples]):
    """Stores the shards of `extract_samples` on disk, to limit the memory in use."""

    def __init__(
        self,
        inputs: list[FeatureMap],
        taps: list[Tap],
        scenes: Sequence[MapArrays],
        sampled_pixels: list[SampledPixels],
        shard_count: int,
    ) -> None:
        self._shards = [Spool[Samples]() for _ in range(shard_count)]
        sample_counts = [len(sampled.pixels) for sampled in sampled_pixels]
        batch_indices = np.cumsum(sample_counts) // _SAMPLES_PER_BATCH
        for batch_index in np.unique(batch_indices):
            scene_indices = np.flatnonzero(batch_indices == batch_index).tolist()
            batch_pixels = [sampled_pixels[index] for index in scene_indices]
            chunks = extract_samples(
                inputs, taps, Subset(scenes, scene_indices), batch_pixels, shard_count
            )
            for shard, chunk in zip(self._shards, chunks, strict=True):
                shard.append(chunk)

    def __len__(self) -> int:
        return len(self._shards)

    def __getitem__(self, index: Any) -> Any:
        chunk_arrays = [vars(chunk).values() for chunk in self._shards[index]]
        return Samples(*map(np.hstack, zip(*chunk_arrays, strict=True)))
