"""Nuclei in H&E: NS-GUSL's coarse-to-fine forests, then candidate regions and outlines."""

from dataclasses import replace

from greenseg.model_format.decoders import OutlineDecoder
from greenseg.model_format.model_spec import ModelSpec, Preprocessor
from greenseg.train.augment.brightfield import augment_for_scale_estimator, augment_h_and_e
from greenseg.train.boosting.forests import BoostingConfig, make_refit_config
from greenseg.train.data.alignment import align_h_and_e
from greenseg.train.features.local_normalization_banks import make_brightfield_bank
from greenseg.train.recipes.outlines import CROWDED_THRESHOLDS, UNMATCHED_SCORE, OutlineRecipe
from greenseg.train.stages.cascade import PassConfig
from greenseg.train.stages.instances import InstanceConfig
from greenseg.train.stages.scale_estimator import ScaleEstimatorConfig

# Most laboratories annotate slightly larger outlines than the training sets have. This dilation
# does not reduce the accuracy on the training sets' images.
_DILATION_STEPS = 0.12
THRESHOLDS = replace(CROWDED_THRESHOLDS, min_basin_depth=2, prefilter_max_gap=16)
_UNTRAINED_SPEC = ModelSpec(
    preprocessor=Preprocessor("local stains"), decoder=OutlineDecoder(THRESHOLDS)
)

HE = OutlineRecipe(
    "H&E nuclei",
    untrained_spec=_UNTRAINED_SPEC,
    align_examples=align_h_and_e,
    augmenter=augment_h_and_e,
    make_bank=make_brightfield_bank,
    passes=(
        PassConfig(1, make_refit_config(132, 0.38), cost_budget=1100),
        PassConfig(1, make_refit_config(84, 0.33), cost_budget=350),
        PassConfig(0, make_refit_config(156, 0.33), cost_budget=1900, gate_threshold=-52),
        PassConfig(
            0, make_refit_config(96, 0.3), cost_budget=900, gate_threshold=-44, head_count=3
        ),
    ),
    instances=InstanceConfig(
        region_scorer=BoostingConfig(96, 0.25, refit=True),
        rays=(make_refit_config(96, 0.35), make_refit_config(72, 0.3)),
        instance_scorer=BoostingConfig(288, 0.1, per_image_offsets=False, refit=True),
        dilation_steps=_DILATION_STEPS,
        unmatched_score=UNMATCHED_SCORE,
    ),
    scale_estimator=ScaleEstimatorConfig(
        BoostingConfig(288, 0.22, max_depth=5, per_image_offsets=False),
        crop_count=16_000,
        augmenter=augment_for_scale_estimator,
        error_range_octaves=(-2.6, 2.4),
        presence_gain=1.5,
        cost_budget=400,
    ),
    crop_count=2800,
    crop_size_px=256,
    sample_count=2_000_000,
    reference_object_count=50_000,
    scale_jitter_octaves=(-0.38, 0.3),
    enlarged_fraction=0.3,
)

HE_FAST = replace(
    HE,
    description="H&E nuclei, for live view and small boards",
    untrained_spec=replace(
        _UNTRAINED_SPEC,
        decoder=OutlineDecoder(
            replace(THRESHOLDS, prefilter_min_score=-32, prefilter_max_gap=8, min_instance_score=-9)
        ),
    ),
    passes=(
        PassConfig(1, make_refit_config(120, 0.36), cost_budget=550),
        PassConfig(1, make_refit_config(72, 0.33), cost_budget=200),
        PassConfig(
            0, make_refit_config(84, 0.33), cost_budget=750, gate_threshold=-48, head_count=3
        ),
    ),
    instances=InstanceConfig(
        region_scorer=BoostingConfig(96, 0.25, refit=True),
        rays=(make_refit_config(84, 0.35),),
        instance_scorer=BoostingConfig(204, 0.12, per_image_offsets=False, refit=True),
        dilation_steps=_DILATION_STEPS,
        unmatched_score=UNMATCHED_SCORE,
    ),
)
