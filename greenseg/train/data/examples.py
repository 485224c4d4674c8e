"""Reads the training examples, and splits off a held-out set."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from greenseg.channels import find_channel_index
from greenseg.evaluate.dataset import DataError, Example, find_pairs, make_examples, read_pair
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.train.data.spool import Spool

_HELD_OUT_INTERVAL = 5
_MIN_SPLIT_HEIGHT_PX = 128

#: A dataset directory, a sequence of them, or a sequence of (image, labels[, pixel_size_um]).
TrainingData = str | os.PathLike[str] | Sequence[Any]


def read_examples(
    data: TrainingData,
    config: JobConfig,
    weights: Sequence[float] | None = None,
    convertible_modalities: Sequence[str] = (),
) -> Spool[Example]:
    """Reads all examples. If some are invalid, raises one DataError after checking every file.

    `weights` has one sampling weight for each dataset. The default is the square root of the image
    count, which gives the images of a small dataset more weight each.
    """
    entries: Sequence[Any] = [data] if isinstance(data, str | os.PathLike) else data
    errors: list[str] = []
    dataset_readers: list[list[Callable[[], list[Example]]]] = []
    if all(isinstance(entry, str | os.PathLike) for entry in entries):
        for entry in entries:
            pairs, pairing_errors = find_pairs(Path(entry))
            errors += pairing_errors
            dataset_readers.append(
                [partial(read_pair, pair, config, convertible_modalities) for pair in pairs]
            )
    else:
        dataset_readers.append(
            [
                partial(_convert_arrays, f"pair {index}", config, convertible_modalities, *entry)
                for index, entry in enumerate(entries)
            ]
        )
    if weights is None:
        weights = [len(readers) ** 0.5 for readers in dataset_readers]
    if len(weights) != len(dataset_readers) or not all(0 < w < float("inf") for w in weights):
        raise ValueError(
            f"weights is {weights}, expected one finite value above 0 for each dataset "
            f"({len(dataset_readers)} in total)"
        )

    def generate_examples() -> Iterator[Example]:
        for dataset_index, readers in enumerate(dataset_readers):
            for reader in readers:
                try:
                    for example in reader():
                        weight = weights[dataset_index] / len(readers)
                        yield replace(example, dataset_index=dataset_index, weight=weight)
                except ValueError as error:
                    errors.append(str(error))

    examples = Spool(generate_examples())
    if errors:
        raise DataError(errors)
    return examples


def _convert_arrays(
    name: str,
    config: JobConfig,
    convertible_modalities: Sequence[str],
    image: Any,
    labels: Any,
    size_um: float | None = None,
) -> list[Example]:
    channel = (
        find_channel_index(config.options.channel, ())
        if config.model.modality.reads_one_channel
        else None
    )
    pixel_size_um = config.options.pixel_size_um or size_um
    options = config.options.replace(pixel_size_um=pixel_size_um, channel=channel)
    try:
        return make_examples(name, image, labels, config.model, options, convertible_modalities)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def split_held_out(examples: Sequence[Example]) -> tuple[Sequence[Example], Sequence[Example], str]:
    """Returns the training set, the held-out set, and a description of the held-out set.

    Every fifth image is held out, or the bottom third if there is only one image. Nothing is held
    out if the training set would be left without objects.
    """
    training_set: Sequence[Example]
    held_out_set: Sequence[Example]
    image_keys = list(dict.fromkeys((example.dataset_index, example.name) for example in examples))
    if len(image_keys) > 1:
        held_out_keys = image_keys[::-_HELD_OUT_INTERVAL]

        def is_held_out(example: Example) -> bool:
            return (example.dataset_index, example.name) in held_out_keys

        training_set = Spool(example for example in examples if not is_held_out(example))
        held_out_set = Spool(example for example in examples if is_held_out(example))
        description = f"{len(held_out_keys)} of the {len(image_keys)} images"
    else:
        splits = [
            (example, len(example.labels) * 2 // 3)
            for example in examples
            if len(example.labels) >= _MIN_SPLIT_HEIGHT_PX
        ]
        training_set = [
            replace(example, pixels=example.pixels[:row], labels=example.labels[:row])
            for example, row in splits
        ]
        held_out_set = [
            replace(
                example, pixels=example.pixels[row:], labels=example.labels[row:], unmasked=None
            )
            for example, row in splits
        ]
        description = "the last third of the image"
    if not any(example.labels.any() for example in training_set):
        return examples, [], ""
    description += ", with a trial model that was fitted to the rest"
    return training_set, held_out_set, description
