"""Fluorescent nuclei: the method of `he` on one channel, at a scale set by the nuclei's size."""

from dataclasses import replace
from functools import partial

from greenseg.model_format.decoders import OutlineDecoder
from greenseg.model_format.model_spec import FLUORESCENCE_SCALES, ModelSpec, Preprocessor
from greenseg.train.augment.fluorescence import augment_fluorescence
from greenseg.train.boosting.forests import BoostingConfig, make_refit_config
from greenseg.train.data.alignment import align_fluorescence
from greenseg.train.features.local_normalization_banks import make_fluorescence_bank
from greenseg.train.recipes.outlines import CROWDED_THRESHOLDS, UNMATCHED_SCORE, OutlineRecipe
from greenseg.train.stages.cascade import PassConfig
from greenseg.train.stages.instances import InstanceConfig
from greenseg.train.stages.scale_estimator import ScaleEstimatorConfig

FLUO = OutlineRecipe(
    "Fluorescent nuclei",
    untrained_spec=ModelSpec(
        scales=FLUORESCENCE_SCALES,
        preprocessor=Preprocessor("local fluorescence"),
        decoder=OutlineDecoder(
            replace(CROWDED_THRESHOLDS, min_area_px=4, max_area_px=8000, min_instance_score=-5)
        ),
    ),
    align_examples=align_fluorescence,
    augmenter=augment_fluorescence,
    make_bank=make_fluorescence_bank,
    passes=(
        PassConfig(1, make_refit_config(144, 0.38), cost_budget=900),
        PassConfig(1, make_refit_config(84, 0.33), cost_budget=300),
        PassConfig(0, make_refit_config(156, 0.33), cost_budget=1300, gate_threshold=-48),
        PassConfig(
            0, make_refit_config(84, 0.3), cost_budget=600, gate_threshold=-40, head_count=3
        ),
    ),
    instances=InstanceConfig(
        region_scorer=BoostingConfig(96, 0.25, refit=True),
        rays=(make_refit_config(96, 0.35), make_refit_config(72, 0.3)),
        instance_scorer=BoostingConfig(288, 0.12, refit=True),
        unmatched_score=UNMATCHED_SCORE,
    ),
    scale_estimator=ScaleEstimatorConfig(
        BoostingConfig(264, 0.22, max_depth=5, per_image_offsets=False),
        crop_count=20_000,
        error_range_octaves=(-3.4, 3.8),
        presence_gain=2,
        augmenter=partial(
            augment_fluorescence,
            plain_probability=0.25,
            granular_probability=0.2,
            small_probability=0.25,
            noise_probability=0.14,
        ),
        cost_budget=320,
    ),
    crop_count=10_000,
    crop_size_px=128,
    sample_count=2_000_000,
    reference_object_count=25_000,
    scale_jitter_octaves=(-0.45, 0.45),
    enlarged_fraction=0.2,
)
