"""MedSaab-US. docs/ultrasound.md lists the differences from the paper.

The core computes its first stage, the wavelet transform.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from greenseg.evaluate.dataset import Example
from greenseg.model_format import graph
from greenseg.model_format.decoders import MaskDecoder, Postprocessing
from greenseg.model_format.graph import FeatureMap, Graph, MapArrays, Tap
from greenseg.model_format.model_spec import ModelSpec, Preprocessor
from greenseg.train.boosting.forests import fit_plain_forest
from greenseg.train.data.alignment import preprocess_frames
from greenseg.train.features import filters
from greenseg.train.features.lag import compute_mutual_information
from greenseg.train.features.saab import fit_pca_maps
from greenseg.train.features.sampling import SampledPixels, extract_samples, run_graph_on_scenes
from greenseg.train.recipes import FitResult

_COMPONENT_COUNT = 8
_PATCH_COUNT = 40_000
_MAX_PATCH_IMAGE_COUNT = 400
_PIXELS_PER_CLASS = 400
_HELD_OUT_FRACTION = 0.15
_MAX_HELD_OUT_COUNT = 150
_UNTRAINED_SPEC = ModelSpec(
    preprocessor=Preprocessor("ultrasound", side=256, scan_area=False, wavelets=True),
    decoder=MaskDecoder(),
)


@dataclass(frozen=True)
class MedSaabRecipe:
    description: str = "Thyroid nodules in ultrasound, by MedSaab-US. Not for diagnosis"
    untrained_spec: ModelSpec = field(default_factory=lambda: _UNTRAINED_SPEC)
    patch_sizes_px: tuple[int, ...] = (5, 11, 21)
    selected_count: int = 60
    tree_count: int = 600

    def fit(self, examples: Sequence[Example], rng: np.random.Generator) -> FitResult:
        if len(examples) < 2:
            raise ValueError(
                f"data has {len(examples)} images, expected at least 2, "
                "because the medsaab recipe holds some out"
            )
        scenes, masks = preprocess_frames(examples, self.untrained_spec)
        held_out_count = int(np.clip(_HELD_OUT_FRACTION * len(scenes), 1, _MAX_HELD_OUT_COUNT))
        training_count = len(scenes) - held_out_count
        training_scenes = scenes[:training_count]
        inputs = graph.make_inputs(len(self.untrained_spec.preprocessor.map_names))
        pass_ = graph.Pass(0)
        *subbands, row, column, distance = map(pass_.import_map, inputs)

        saab_maps = self._fit_saab_maps(
            inputs, subbands, training_scenes[:_MAX_PATCH_IMAGE_COUNT], rng
        )
        taps = [Tap(feature_map) for feature_map in (*saab_maps, row, column, distance)]
        sampled_pixels = [_sample_balanced_pixels(mask, rng) for mask in masks[:training_count]]
        (samples,) = extract_samples(inputs, taps, training_scenes, sampled_pixels)
        information = compute_mutual_information(samples.features, samples.targets[0])
        selected_rows = np.argsort(-information)[: self.selected_count]
        forest = fit_plain_forest(
            [taps[index] for index in selected_rows],
            samples.features[selected_rows],
            samples.targets[0],
            self.tree_count,
            {"objective": "binary:logistic", "max_depth": 7, "eta": 0.05},
        )

        pixel_graph = Graph(inputs, forest.heads)
        threshold = _find_threshold(pixel_graph, scenes[training_count:], masks[training_count:])
        decoder = MaskDecoder(postprocessing=Postprocessing(threshold))
        return FitResult(replace(self.untrained_spec, pixel_graph=pixel_graph, decoder=decoder))

    def _fit_saab_maps(
        self,
        inputs: list[FeatureMap],
        subbands: list[FeatureMap],
        scenes: Sequence[MapArrays],
        rng: np.random.Generator,
    ) -> list[FeatureMap]:
        patches_per_scene = _PATCH_COUNT // len(scenes)
        sampled_pixels = [
            SampledPixels.from_indices(rng.integers(0, scene[0].size, patches_per_scene))
            for scene in scenes
        ]
        patches = [
            filters.make_square_taps(subband, size_px // 2)
            for subband in subbands
            for size_px in self.patch_sizes_px
        ]
        return [
            response
            for patch in patches
            for response in fit_pca_maps(
                patch,
                extract_samples(inputs, patch, scenes, sampled_pixels)[0].features,
                _COMPONENT_COUNT,
            )
        ]


def _sample_balanced_pixels(mask: NDArray[np.bool_], rng: np.random.Generator) -> SampledPixels:
    pixels_by_class = (np.flatnonzero(mask), np.flatnonzero(~mask))
    pixels = np.hstack(
        [rng.permutation(indices)[:_PIXELS_PER_CLASS] for indices in pixels_by_class]
    )
    targets = mask.ravel()[None, pixels].astype(np.float32)
    return SampledPixels(pixels, targets, np.ones_like(targets))


def _find_threshold(
    pixel_graph: Graph, scenes: Sequence[MapArrays], masks: list[NDArray[np.bool_]]
) -> int:
    """Returns the threshold that maximizes the mean Dice score."""

    def compute_dice_by_threshold(index: int, outputs: MapArrays) -> NDArray:
        values = outputs[0].astype(int) + 128
        mask = masks[index]
        predicted_areas, intersections = (
            subset.size - np.bincount(subset, minlength=256).cumsum()
            for subset in (values.ravel(), values[mask])
        )
        return 2 * intersections / (predicted_areas + mask.sum()).clip(1)

    dice_scores = [*run_graph_on_scenes(pixel_graph, scenes, compute_dice_by_threshold)]
    return int(np.mean(dice_scores, axis=0).argmax()) - 128


MEDSAAB = MedSaabRecipe()
