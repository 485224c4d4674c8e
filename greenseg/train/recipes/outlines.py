"""The method of `he`, `fluo` and `thyroid`: coarse-to-fine forests, candidates and outlines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from greenseg import _core
from greenseg.evaluate.dataset import Example
from greenseg.model_format import graph
from greenseg.model_format.decoders import Thresholds
from greenseg.model_format.graph import FeatureMap, Graph
from greenseg.model_format.model_spec import ModelSpec, Scales
from greenseg.train.augment.crops import Augmenter, Crops, make_crops
from greenseg.train.data.alignment import AlignedExample, compute_typical_diameter
from greenseg.train.features.feature_bank import FeatureBank, extract_bank
from greenseg.train.recipes import FitResult
from greenseg.train.stages.cascade import PassConfig, fit_cascade
from greenseg.train.stages.instances import InstanceConfig, fit_instances
from greenseg.train.stages.scale_estimator import (
    ScaleEstimatorConfig,
    add_random_downsampling,
    fit_scale_estimator,
)

# Many overlapping candidates are outlined, and duplicates of the same nucleus are suppressed.
CROWDED_THRESHOLDS = Thresholds(
    max_union_depth=60, prefilter_max_gap=32, min_instance_score=-8, min_visible_percent=65
)
# This raises all instance scores on nuclei, which the score threshold compensates for.
UNMATCHED_SCORE = 0.3
_ENLARGED_RANGE_OCTAVES = (-2.2, -0.9)


@dataclass(frozen=True)
class OutlineRecipe:
    description: str
    untrained_spec: ModelSpec
    align_examples: Callable[[Sequence[Example]], Sequence[AlignedExample]]
    augmenter: Augmenter
    make_bank: Callable[[list[FeatureMap]], FeatureBank]
    passes: tuple[PassConfig, ...]
    instances: InstanceConfig
    scale_estimator: ScaleEstimatorConfig | None
    crop_count: int
    crop_size_px: int
    sample_count: int
    #: Above this number of objects, the crop and sample counts grow with its square root.
    reference_object_count: int
    scale_jitter_octaves: tuple[float, float] = (-0.55, 0.5)
    enlarged_fraction: float = 0  # additional crops, for the instance scorer; see fit_instances
    typical_area_px: float = 420  # in the pixels of a crop's labels
    convertible_modalities: tuple[str, ...] = ()  # other modalities, which the augmenter converts
    uses_data_scale: bool = False  # The model is for images that resemble its training images.

    def make_crops(
        self,
        examples: Sequence[AlignedExample],
        count: int,
        error_range_octaves: tuple[float, float],
        rng: np.random.Generator,
    ) -> Crops:
        return make_crops(
            examples,
            self.augmenter,
            self.untrained_spec,
            count,
            self.crop_size_px,
            error_range_octaves,
            self.typical_area_px,
            rng,
        )

    def _fit_scale_estimator(
        self, bank: FeatureBank, examples: Sequence[AlignedExample], rng: np.random.Generator
    ) -> Graph:
        config = self.scale_estimator
        assert config
        crop_recipe = replace(
            self,
            crop_size_px=_core.SCALE_CROP_SIDE,
            augmenter=add_random_downsampling(config.augmenter or self.augmenter),
        )
        crops = crop_recipe.make_crops(examples, config.crop_count, config.error_range_octaves, rng)
        return fit_scale_estimator(bank, examples, crops, config, rng)

    def fit(self, examples: Sequence[Example], rng: np.random.Generator) -> FitResult:
        spec = self.untrained_spec
        aligned_examples = self.align_examples(examples)
        existing_bank = extract_bank(spec.pixel_graph)
        is_adapting = existing_bank is not None
        modality = spec.preprocessor.modality
        object_count = sum(int(example.labels.max()) for example in examples)
        size_factor = max(object_count / self.reference_object_count, 1) ** 0.5
        if self.uses_data_scale and not modality.needs_full_frame:
            spec = replace(spec, scales=_fit_scales(spec.scales, aligned_examples, is_adapting))
        if is_adapting and modality.is_brightfield and _has_single_scale(aligned_examples):
            # Nucleus size varies between one scanner's patients, which would be estimated as scale.
            spec = replace(spec, scale_estimator=None)
        bank = existing_bank or self.make_bank(graph.make_inputs(len(spec.preprocessor.map_names)))
        estimator_rng, rng = rng.spawn(2)
        if self.scale_estimator:
            scale_estimator = replace(self, untrained_spec=spec)._fit_scale_estimator(
                bank, aligned_examples, estimator_rng
            )
            spec = replace(spec, scale_estimator=scale_estimator)
        crop_count = round(size_factor * self.crop_count)
        crops = self.make_crops(aligned_examples, crop_count, self.scale_jitter_octaves, rng)
        passes = tuple(
            replace(config, boosting=config.boosting.scale_sample_count(size_factor))
            for config in self.passes
        )
        pixel_graph = fit_cascade(bank, crops, passes, round(size_factor * self.sample_count), rng)
        enlarged_crops = Crops()
        if enlarged_count := round(self.enlarged_fraction * len(crops)):
            enlarged_crops = self.make_crops(
                aligned_examples, enlarged_count, _ENLARGED_RANGE_OCTAVES, rng
            )
        spec = replace(spec, pixel_graph=pixel_graph)
        return FitResult(fit_instances(spec, crops, enlarged_crops, self.instances, rng))


def _has_single_scale(examples: Sequence[AlignedExample]) -> bool:
    pixel_sizes_um = [aligned.pixel_size_um for aligned in examples]
    return max(pixel_sizes_um) < 1.2 * min(pixel_sizes_um)


def _fit_scales(scales: Scales, examples: Sequence[AlignedExample], is_adapting: bool) -> Scales:
    """Sets the prior pixel size to the data's median, and if `is_adapting` the nucleus size too."""
    pixel_sizes_um = [aligned.pixel_size_um for aligned in examples]
    median_nm = 1000 * np.quantile(pixel_sizes_um, 0.5, method="lower")
    scales = replace(
        scales, prior_pixel_nm=round(np.clip(median_nm, scales.min_pixel_nm, scales.max_pixel_nm))
    )
    diameters_um = [
        compute_typical_diameter(aligned.example.labels) * aligned.pixel_size_um
        for aligned in examples
    ]
    nucleus_nm = round(1000 * np.median([diameter for diameter in diameters_um if diameter]))
    return replace(scales, nucleus_nm=nucleus_nm) if is_adapting else scales
