"""Reduced versions of a recipe for a few images, which train from scratch or adapt a model."""

from dataclasses import replace
from functools import partial

from greenseg._core import SCALE_CROP_SIDE
from greenseg.model_format.model_spec import ModelSpec
from greenseg.train.boosting.forests import BoostingConfig
from greenseg.train.recipes.outlines import OutlineRecipe
from greenseg.train.stages.cascade import PassConfig
from greenseg.train.stages.instances import InstanceConfig

_UNLIMITED_BUDGET = float("inf")
# An adapted model is for images that resemble its training images.
_UNAUGMENTED_FRACTION = 0.7
_TOTAL_CROP_PIXELS = 18_000_000  # working pixels in all crops


def _make_small_config(tree_count: int, learning_rate: float) -> BoostingConfig:
    return BoostingConfig(
        tree_count, learning_rate, samples_per_round=50_000, features_per_round=96
    )


def make_quick_recipe(recipe: OutlineRecipe) -> OutlineRecipe:
    """Returns a recipe with one pass for each level, and without pruning of their feature maps."""
    first_level = recipe.passes[0].level
    last_level = recipe.passes[-1].level
    coarse_levels = range(first_level, last_level, -1)
    return replace(
        recipe,
        passes=(
            *(
                PassConfig(level, _make_small_config(96, 0.35), _UNLIMITED_BUDGET)
                for level in coarse_levels
            ),
            PassConfig(
                last_level,
                _make_small_config(120, 0.3),
                _UNLIMITED_BUDGET,
                gate_threshold=-48,
                head_count=3,
            ),
        ),
        instances=InstanceConfig(
            _make_small_config(60, 0.25),
            (_make_small_config(72, 0.35),),
            _make_small_config(72, 0.15),
            unmatched_score=recipe.instances.unmatched_score,
        ),
        scale_estimator=recipe.scale_estimator
        and replace(
            recipe.scale_estimator,
            boosting=_make_small_config(48, 0.4),
            crop_count=_TOTAL_CROP_PIXELS // SCALE_CROP_SIDE**2,
        ),
        crop_count=_TOTAL_CROP_PIXELS // recipe.crop_size_px**2,
        sample_count=400_000,
        enlarged_fraction=0,
        uses_data_scale=True,
    )


def make_adaptation_recipe(recipe: OutlineRecipe, start: ModelSpec, quick: bool) -> OutlineRecipe:
    """Returns a recipe that adds passes to `start`'s pixel graph, and trees to its other graphs."""
    forests = start.pixel_graph.get_forests()
    if not forests:
        raise ValueError("start has no trees in its pixel graph, expected a trained model")
    size_factor = 1 if quick else 2
    # Many trees with a low learning rate overfit a few images less than a high learning rate does.
    added_pass = PassConfig(
        forests[-1].level,
        _make_small_config(180, 0.07),
        _UNLIMITED_BUDGET,
        gate_threshold=-72,
        head_count=3,
    )
    return replace(
        recipe,
        untrained_spec=replace(start, card={}),
        augmenter=partial(recipe.augmenter, plain_probability=_UNAUGMENTED_FRACTION),  # type: ignore[call-arg]
        passes=(added_pass,) * size_factor,
        instances=InstanceConfig(
            _make_small_config(48 * size_factor, 0.05),
            (_make_small_config(144 * size_factor, 0.1),),
            _make_small_config(96 * size_factor, 0.03),
            unmatched_score=recipe.instances.unmatched_score,
        ),
        scale_estimator=None,
        crop_count=2 * size_factor * _TOTAL_CROP_PIXELS // recipe.crop_size_px**2,
        sample_count=size_factor * 800_000,
        scale_jitter_octaves=(-0.2, 0.2),
        enlarged_fraction=0,
        uses_data_scale=True,
    )
