"""Trains a model on labeled images."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from greenseg.evaluate.dataset import Example
from greenseg.evaluate.evaluation import evaluate_example
from greenseg.evaluate.metrics import compute_mean_scores
from greenseg.model import Model, load
from greenseg.model_format.codec import decode_model, encode_model
from greenseg.model_format.decoders import OutlineDecoder
from greenseg.options import SegmentOptions
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.train.data.examples import TrainingData, read_examples, split_held_out
from greenseg.train.features.selection import Selector
from greenseg.train.recipes import Recipe
from greenseg.train.recipes.fluo import FLUO
from greenseg.train.recipes.he import HE, HE_FAST
from greenseg.train.recipes.ihc import IHC
from greenseg.train.recipes.medsaab import MEDSAAB
from greenseg.train.recipes.nsgusl import NSGUSL
from greenseg.train.recipes.outlines import OutlineRecipe
from greenseg.train.recipes.quick import make_adaptation_recipe, make_quick_recipe
from greenseg.train.recipes.thyroid import THYROID

RECIPES: dict[str, Recipe] = {
    "he": HE,
    "he-fast": HE_FAST,
    "ihc": IHC,
    "nsgusl": NSGUSL,
    "fluo": FLUO,
    "medsaab": MEDSAAB,
    "thyroid": THYROID,
}


@dataclass(frozen=True)
class TrainingResult:
    model: Model
    #: Mean scores on held-out images, under the keys "trained" and "starting".
    scores: dict[str, dict[str, float]]
    held_out_description: str
    selectors: dict[str, Selector]

    def format_summary(self) -> list[str]:
        if not self.scores:
            return []
        lines = [f"held-out scores, on {self.held_out_description}:"]
        for role, scores in self.scores.items():
            values = "  ".join(f"{metric} {value:.3f}" for metric, value in scores.items())
            lines.append(f"  {role + ' model':<15}{values}")
        return lines


def choose_recipe(name: str | None, quick: bool, start: Model | None) -> tuple[str, Recipe]:
    name = name or (start.modality.default_model if start else "he")
    if name not in RECIPES:
        raise ValueError(f"there is no recipe {name!r}; expected {', '.join(RECIPES)}")
    recipe = RECIPES[name]
    if not (quick or start):
        return name, recipe
    if not isinstance(recipe, OutlineRecipe):
        raise ValueError(
            f"recipe {name!r} reproduces its paper, so it supports neither quick training nor a "
            "start model; omit them, or choose another recipe"
        )
    if start is None:
        return name, make_quick_recipe(recipe)
    spec = decode_model(start)
    if (
        not isinstance(spec.decoder, OutlineDecoder)
        or start.modality is not recipe.untrained_spec.preprocessor.modality
    ):
        raise ValueError(
            f"recipe {name!r} cannot start from a model with recipe {start.card.get('recipe')!r}, "
            f"expected one with the same modality and instance decoder; start from {name}"
        )
    return name, make_adaptation_recipe(recipe, spec, quick)


def make_untrained_model(recipe: Recipe) -> Model:
    """Returns a model that reads images and validates pixel sizes as the trained model will."""
    return Model(encode_model(recipe.untrained_spec))


def train(
    data: TrainingData,
    recipe: str | None = None,
    *,
    quick: bool = False,
    start: Model | str | os.PathLike[str] | None = None,
    weights: Sequence[float] | None = None,
    held_out: TrainingData | None = None,
    pixel_size_um: float | None = None,
    channel: int | str | None = None,
    seed: int = 0,
    notes: Mapping[str, str] | None = None,
) -> TrainingResult:
    """Fits a model. The same data and seed give the same model on one machine.

    Args:
        data: One or more DATA directories, or (image, labels) arrays, each pair optionally with its
            pixel size as a third entry. A label of -1 is outside the annotated regions.
        recipe: A shipped model's name. The default is "he", or the recipe for `start`'s modality.
        quick: Whether to use fewer trees and crops, for a few images.
        start: A model to adapt, or its name or path.
        weights: Each DATA directory's sampling weight. The default is the square root of the
            directory's number of images.
        held_out: Other images to score on, in the same form as `data`.
        pixel_size_um: The pixel size of all images, which overrides their metadata.
        channel: The index or name of the nuclear channel, for fluorescence.
        seed: The seed of all random number generators.
        notes: Entries for the model card, such as "data_credit" and "data_licence".

    Raises:
        ValueError: The data or the options are invalid. The message names every invalid file.
    """
    start = start if start is None or isinstance(start, Model) else load(start)
    name, selected_recipe = choose_recipe(recipe, quick, start)
    options = SegmentOptions(pixel_size_um=pixel_size_um, channel=channel)
    job_config = JobConfig(make_untrained_model(selected_recipe), options)
    job_config.validate_options()
    convertible_modalities = (
        selected_recipe.convertible_modalities if isinstance(selected_recipe, OutlineRecipe) else ()
    )
    examples = read_examples(data, job_config, weights, convertible_modalities)
    held_out_examples: Sequence[Example] = read_examples(held_out, job_config) if held_out else []
    if not any(example.labels.any() for example in examples):
        raise ValueError(
            f"data has no objects in its {len(examples)} label images, expected at least 1"
        )
    card = {"recipe": name, "job": selected_recipe.description, "seed": seed}
    card |= _get_inherited_card_entries(start)
    card |= {key: text for key, text in (notes or {}).items() if text}

    def fit_model(subset: Sequence[Example]) -> tuple[Model, dict[str, Selector]]:
        result = selected_recipe.fit(subset, np.random.default_rng(seed))
        statistics = {
            "training_images": len({(example.dataset_index, example.name) for example in subset}),
            "training_objects": sum(int(example.labels.max()) for example in subset),
            "parameters": result.spec.count_parameters(),
        }
        spec = replace(result.spec, card=card | statistics | result.spec.card)
        return Model(encode_model(spec)), result.selectors

    model, selectors = fit_model(examples)
    evaluated_model = model
    held_out_description = f"{len(held_out_examples)} other images"
    if not held_out and (quick or start):
        training_examples, held_out_examples, held_out_description = split_held_out(examples)
        if held_out_examples:
            evaluated_model = fit_model(training_examples)[0]
    scores = {}
    if held_out_examples:
        for role, scored_model in (("trained", evaluated_model), ("starting", start or load(name))):
            scores[role] = compute_mean_scores(
                [evaluate_example(scored_model, example).scores for example in held_out_examples]
            )
    return TrainingResult(model, scores, held_out_description, selectors)


def _get_inherited_card_entries(start: Model | None) -> dict[str, Any]:
    """Returns the card entries that a model inherits from `start`.

    An adapted model still derives from `start`'s training data, and is bound by its license.
    """
    if start is None:
        return {}
    provenance = {
        key: value
        for key in ("recipe", "data_credit", "data_licence", "adapted_from")
        if (value := start.card.get(key))
    }
    component_entries = {
        key: value for key, value in start.card.items() if key.startswith(("class", "linking"))
    }
    return component_entries | {"adapted_from": provenance}
