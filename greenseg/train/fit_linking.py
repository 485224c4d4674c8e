"""Trains a model to link planes, on labeled z-stacks."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from greenseg.evaluate.dataset import DataError, find_pairs
from greenseg.evaluate.stacks import read_stack_pair
from greenseg.model import Model, load
from greenseg.model_format.codec import decode_model, encode_model
from greenseg.model_format.model_spec import Linking
from greenseg.options import SegmentOptions
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.threads import map_parallel
from greenseg.train.augment.stacks import augment_stack, draw_random_stack
from greenseg.train.stages.linking import SegmentedStack, fit_linking

_AUGMENTED_STACK_COUNT = 160
_SYNTHETIC_STACK_COUNT = 160
_SYNTHETIC_STACK_WEIGHT = 0.5
_SCALE_JITTER_OCTAVES = 0.2


def train_linking(
    data: str | os.PathLike[str] | Sequence[Any],
    start: Model | str | os.PathLike[str] = "fluo",
    *,
    channel: int | str | None = None,
    seed: int = 0,
    notes: Mapping[str, str] | None = None,
) -> Model:
    """Trains a fluorescence model to link planes. Its results on single planes are unchanged.

    Args:
        data: One or more DATA directories of z-stacks with 3D labels, or (stack, labels) arrays.
        start: The model that segments the planes, or its name or path.
        channel: The index or name of the nuclear channel.
        seed: The seed of all random number generators.
        notes: Entries for the model card, such as "data_credit" and "data_licence".
    """
    start = start if isinstance(start, Model) else load(start)
    if not start.modality.reads_one_channel:
        raise ValueError(
            f"start has modality {start.input!r}, expected a fluorescence model such as fluo, "
            "because only those can link planes"
        )
    spec = decode_model(start)
    model = Model(encode_model(replace(spec, linking=Linking())))
    stacks = _read_stacks([data] if isinstance(data, str | os.PathLike) else data, model, channel)
    stack_rngs = np.random.default_rng(seed).spawn(_AUGMENTED_STACK_COUNT + _SYNTHETIC_STACK_COUNT)
    min_diameter_px = model.core.nucleus_diameter_um / model.core.max_pixel_size_um
    max_diameter_px = model.core.nucleus_diameter_um / model.core.min_pixel_size_um

    def make_example(index: int) -> SegmentedStack:
        rng = stack_rngs[index]
        if index < _AUGMENTED_STACK_COUNT:
            intensity, labels, diameter_px = stacks[index % len(stacks)]
            intensity, labels = augment_stack(intensity, labels, rng)
            weight = 1.0
        else:
            intensity, labels = draw_random_stack(rng)
            diameter_px = _estimate_diameter_px(labels)
            weight = _SYNTHETIC_STACK_WEIGHT
        jitter = 2 ** rng.uniform(-_SCALE_JITTER_OCTAVES, _SCALE_JITTER_OCTAVES)
        diameter_px = np.clip(diameter_px * jitter, min_diameter_px, max_diameter_px)
        result = model.segment_stack(intensity, diameter_px=diameter_px, threads=1, channel=0)
        assert result.rasterizer
        return SegmentedStack(result.rasterizer.stack, labels, weight)

    examples = tqdm(
        map_parallel(make_example, len(stack_rngs)), "segmenting", len(stack_rngs), disable=None
    )
    spec = replace(spec, linking=fit_linking(spec, list(examples)))
    card = {key: value for key, value in start.card.items() if not key.startswith("linking")}
    card |= {"linking_training_stacks": len(stacks), "parameters": spec.count_parameters()}
    card |= {f"linking_{key}": text for key, text in (notes or {}).items() if text}
    return Model(encode_model(replace(spec, card=card)))


def _read_stacks(
    entries: Sequence[Any], model: Model, channel: int | str | None
) -> list[tuple[NDArray, NDArray, float]]:
    """Returns each stack's nuclear channel, its labels, and the diameter that the model assumes."""
    config = JobConfig(model, SegmentOptions(channel=channel))
    stacks = []
    errors: list[str] = []

    def add_stack(planes: Any, labels: NDArray, options: SegmentOptions) -> None:
        result = model.segment_stack(planes, options=options)
        assert result.assumed_diameter_px
        intensity = np.stack([pixels[..., result.channel] for pixels, _ in result.planes()])
        consecutive_labels = np.searchsorted(np.union1d(labels, [0]), labels).astype(np.int32)
        stacks.append((intensity, consecutive_labels, result.assumed_diameter_px))

    for entry in entries:
        if not isinstance(entry, str | os.PathLike):
            add_stack(entry[0], entry[1], config.options)
            continue
        pairs, pairing_errors = find_pairs(Path(entry))
        errors += pairing_errors
        for pair in pairs:
            try:
                for planes, labels, options in read_stack_pair(pair, config):
                    add_stack(planes, labels, options)
            except ValueError as error:
                errors.append(str(error))
    if errors:
        raise DataError(errors)
    return stacks


def _estimate_diameter_px(labels: NDArray) -> float:
    """Approximates the core's estimate of the nucleus diameter."""
    id_count = labels.max() + 1
    areas_by_plane = [np.bincount(plane.ravel(), minlength=id_count) for plane in labels]
    max_areas = np.max(areas_by_plane, axis=0)[1:]
    return 0.86 * float(np.sqrt(np.median(max_areas))) if id_count > 1 else 16
