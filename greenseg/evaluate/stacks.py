"""Reads z-stacks with 3D labels, in which a nucleus has the same id in every plane."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from greenseg.evaluate.dataset import Pair, prefix_errors_with_path
from greenseg.io.annotations import ANNOTATION_SUFFIXES
from greenseg.io.image_file import ImageFile, ZStack
from greenseg.io.scene import ReaderOptions
from greenseg.options import SegmentOptions
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.pipeline.jobs.stack_job import resolve_stack_options

_LABEL_READER_OPTIONS = ReaderOptions(is_label_image=True, stack="3d")


def has_3d_labels(pair: Pair) -> bool:
    """Returns whether the labels are a stack whose ids mostly continue between adjacent planes."""
    if pair.labels.suffix.lower() in ANNOTATION_SUFFIXES:
        return False
    try:
        labels = _read_label_stack(ImageFile(pair.labels, _LABEL_READER_OPTIONS), 0)
    except (OSError, ValueError):
        return False  # the error recurs when the pair is read
    is_overlap = (labels[1:] > 0) & (labels[:-1] > 0)
    same_id_count = np.sum(is_overlap & (labels[1:] == labels[:-1]))
    return len(np.unique(labels)) > 2 and 5 * same_id_count > 4 * is_overlap.sum()


def read_stack_pair(
    pair: Pair, config: JobConfig
) -> Iterator[tuple[ZStack, NDArray, SegmentOptions]]:
    """Yields each stack's planes, its labels, and its options for `Model.segment_stack`.

    A ValueError starts with the path of the invalid file.
    """
    config = replace(config, plane="3d")
    with prefix_errors_with_path(pair.image):
        file = ImageFile(pair.image, config.make_reader_options())
    for index in range(len(file)):
        with prefix_errors_with_path(pair.image):
            image = file.get_plane(index)
            options = resolve_stack_options(image, config)[0]
        planes = ZStack(image)
        with prefix_errors_with_path(pair.labels):
            labels = _read_label_stack(ImageFile(pair.labels, _LABEL_READER_OPTIONS), index)
            bounds = image.header.levels[1]
            shape = len(planes), bounds.height, bounds.width
            if labels.shape != shape:
                raise ValueError(f"the labels are {labels.shape}, but the stack is {shape}")
        yield planes, labels, options


def _read_label_stack(file: ImageFile, index: int) -> NDArray:
    return np.stack([plane[..., 0] for plane in ZStack(file.get_plane(index))])
