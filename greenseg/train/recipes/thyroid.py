"""Thyroid nodules: the method of `he` on the scan area, from a level that covers all of it."""

from functools import partial

from greenseg.model_format.decoders import OutlineDecoder, Thresholds
from greenseg.model_format.model_spec import ModelSpec, Preprocessor
from greenseg.train.augment.ultrasound import augment_ultrasound
from greenseg.train.boosting.forests import BoostingConfig
from greenseg.train.data.scans import align_scans
from greenseg.train.features.ultrasound_bank import make_ultrasound_bank
from greenseg.train.recipes.outlines import OutlineRecipe
from greenseg.train.stages.cascade import PassConfig
from greenseg.train.stages.instances import InstanceConfig

_PREPROCESSOR = Preprocessor("ultrasound", side=128, scan_area=True)
_UNLIMITED_BUDGET = float("inf")  # The image is so small that the cost is negligible.


def _make_config(tree_count: int, learning_rate: float, max_depth: int = 4) -> BoostingConfig:
    # An offset for each image would absorb the size of its nodule, which the trees should learn.
    return BoostingConfig(tree_count, learning_rate, max_depth, per_image_offsets=False)


_make_deep_config = partial(_make_config, max_depth=6)

THYROID = OutlineRecipe(
    "Thyroid nodules in ultrasound. Not for diagnosis",
    untrained_spec=ModelSpec(
        preprocessor=_PREPROCESSOR,
        decoder=OutlineDecoder(
            Thresholds(
                mask_level=-16,
                min_basin_depth=2,
                max_union_depth=40,
                min_area_px=30,
                max_area_px=16384,
                prefilter_min_score=-70,
                prefilter_max_gap=60,
                min_instance_score=-26,
                min_visible_percent=65,
            )
        ),
    ),
    align_examples=align_scans,
    augmenter=augment_ultrasound,
    make_bank=make_ultrasound_bank,
    passes=(
        PassConfig(3, _make_deep_config(288, 0.1), _UNLIMITED_BUDGET),
        PassConfig(3, _make_deep_config(96, 0.1), _UNLIMITED_BUDGET),
        PassConfig(2, _make_deep_config(180, 0.1), _UNLIMITED_BUDGET),
        PassConfig(2, _make_deep_config(120, 0.1), _UNLIMITED_BUDGET),
        PassConfig(1, _make_deep_config(120, 0.1), _UNLIMITED_BUDGET, gate_threshold=-56),
        PassConfig(
            1, _make_deep_config(96, 0.1), _UNLIMITED_BUDGET, gate_threshold=-56, head_count=3
        ),
    ),
    instances=InstanceConfig(
        region_scorer=_make_config(96, 0.08),
        rays=(_make_config(120, 0.1),),
        instance_scorer=_make_config(192, 0.06),
    ),
    scale_estimator=None,
    crop_count=10_000,
    crop_size_px=_PREPROCESSOR.params["side"],
    sample_count=800_000,
    reference_object_count=600,
    typical_area_px=14_000,
)
