"""Reads a dataset directory: `images/` and `labels/`, paired by name, and optionally `regions/`.

A directory with `glands/` instead of `labels/` contains healthy ultrasound frames.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from greenseg import _core
from greenseg.evaluate.labels import make_label_readers, normalize_background
from greenseg.io.annotations import ANNOTATION_SUFFIXES
from greenseg.io.discovery import (
    IMAGE_SUFFIXES,
    find_files_for_image,
    get_image_names,
    group_files_by_image_name,
    list_images,
)
from greenseg.io.image_file import ImageFile
from greenseg.io.points import POINT_SUFFIXES
from greenseg.modality import Modality, add_error_hints
from greenseg.model import Model
from greenseg.options import DEFAULT_OPTIONS, SegmentOptions
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.pixels import UnsupportedImageError


class DataError(ValueError):
    """Reports every problem in a dataset, one per line."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


@dataclass(frozen=True)
class Example:
    name: str
    pixels: NDArray  # The shape is (height, width) or (height, width, channel).
    labels: NDArray[np.int32]  # The background is 0, and objects are numbered consecutively from 1.
    pixel_size_um: float | None = None
    channel: int | None = None  # The nuclear channel of a fluorescence image.
    dataset_index: int = 0  # Examples of one dataset have the same annotators and microscope.
    weight: float = 1  # The sampling weight, relative to the other examples.
    gland: NDArray[np.bool_] | None = None  # The gland mask of a healthy frame.
    #: The original pixels and the annotated mask, if `pixels` has unannotated areas filled in.
    unmasked: tuple[NDArray, NDArray[np.bool_]] | None = None
    #: The options with which `run` would segment the image, completed from its metadata.
    options: SegmentOptions = DEFAULT_OPTIONS


class Pair(NamedTuple):
    image: Path
    labels: Path
    regions: Path | None
    is_healthy: bool = False  # `labels` outlines the gland, and the image has no object.


def find_pairs(
    directory: Path, split: str = "trainval", classes: bool = False
) -> tuple[list[Pair], list[str]]:
    """Returns the pairs, and a message for each unpaired file. `split` applies to TN3K's layout."""
    image_directory = directory / "images"
    label_directory = directory / "labels"
    if not image_directory.is_dir() and (directory / f"{split}-image").is_dir():
        image_directory = directory / f"{split}-image"
        label_directory = directory / f"{split}-mask"
    if classes and (directory / "points").is_dir():
        label_directory = directory / "points"
    if is_healthy := not label_directory.is_dir() and (directory / "glands").is_dir():
        label_directory = directory / "glands"
    for subdirectory in (image_directory, label_directory):
        if not subdirectory.is_dir():
            raise ValueError(
                f"{directory}: there is no {subdirectory.name}/ subdirectory, "
                "expected images/ beside labels/ or points/"
            )
    if not (image_paths := list_images(image_directory)):
        raise ValueError(
            f"{image_directory}: the directory contains no images, expected at least 1"
        )
    suffixes = IMAGE_SUFFIXES + ANNOTATION_SUFFIXES + (POINT_SUFFIXES if classes else ())
    labels_by_name = group_files_by_image_name(label_directory, suffixes)
    regions_by_name = group_files_by_image_name(directory / "regions", suffixes)
    pairs = []
    problems = []
    for path in image_paths:
        label_paths = find_files_for_image(path, labels_by_name)
        if len(label_paths) == 1:
            region_path = next(iter(regions_by_name.get(path.stem, [])), None)
            pairs.append(Pair(path, label_paths[0], region_path, is_healthy))
        else:
            names = ", ".join(label_path.name for label_path in label_paths) or "none"
            problems.append(
                f"{label_directory}: expected one file of the same name for {path.name}, "
                f"found {names}"
            )
    image_names = {name for path in image_paths for name in get_image_names(path)}
    problems += [
        f"{paths[0]}: no image is named '{name}'"
        for name, paths in labels_by_name.items()
        if name not in image_names
    ]
    return pairs, problems


def read_pair(
    pair: Pair, config: JobConfig, convertible_modalities: Sequence[str] = ()
) -> list[Example]:
    """Returns an example for each labeled plane, or for each annotated region of a plane.

    Images of `convertible_modalities` are accepted besides those of the model's own modality.
    A ValueError starts with the path of the invalid file.
    """
    with prefix_errors_with_path(pair.image):
        file = ImageFile(pair.image, config.make_reader_options())
    with prefix_errors_with_path(pair.labels):
        label_readers = make_label_readers(pair.labels, file)
    with prefix_errors_with_path(pair.regions):
        region_readers = make_label_readers(pair.regions, file) if pair.regions else {}
    examples = []
    for plane_index, read_labels in label_readers.items():
        name = f"{pair.image.name} (plane {plane_index})" if len(file) > 1 else pair.image.name
        with prefix_errors_with_path(pair.image):
            image = file.get_plane(plane_index)
            options = config.resolve_options(image)[0]
            pixels = config.model.modality.convert_pixels(image.pixels, image.axes)
        with prefix_errors_with_path(pair.labels):
            labels, annotated_mask = read_labels()
        if plane_index in region_readers:
            with prefix_errors_with_path(pair.regions):
                region_labels, region_mask = region_readers[plane_index]()
            annotated_mask = region_labels > 0
            if region_mask is not None:
                annotated_mask |= region_mask
        gland_mask = labels > 0 if pair.is_healthy else None
        with prefix_errors_with_path(pair.labels, image_path=pair.image):
            if pair.is_healthy:
                labels = np.zeros_like(labels)
            elif annotated_mask is not None:
                labels = np.where(annotated_mask, labels.astype(np.int64), -1)
            plane_examples = make_examples(
                name, pixels, labels, config.model, options, convertible_modalities
            )
        examples += [replace(example, gland=gland_mask) for example in plane_examples]
    return examples


@contextmanager
def prefix_errors_with_path(path: Path | None, image_path: Path | None = None) -> Iterator[None]:
    """Prefixes errors with `path`, or an UnsupportedImageError with `image_path` if given."""
    try:
        yield
    except (ValueError, OSError) as error:
        path = image_path if image_path and isinstance(error, UnsupportedImageError) else path
        raise ValueError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def make_examples(
    name: str,
    image: ArrayLike,
    labels: ArrayLike,
    model: Model,
    options: SegmentOptions = DEFAULT_OPTIONS,
    convertible_modalities: Sequence[str] = (),
) -> list[Example]:
    """Validates an image and its labels. A label of -1 marks an unannotated pixel."""
    modality = model.modality
    values = np.asarray(labels)
    pixels = modality.convert_pixels(image)
    if values.shape != pixels.shape[:2]:
        raise ValueError(f"the labels are {values.shape}, but the image is {pixels.shape[:2]}")
    if not values.min() >= -1 or (values.dtype.kind == "f" and (values != values.round()).any()):
        raise ValueError(
            f"the labels are {values.dtype} values from {values.min()} to {values.max()}, "
            "expected integers from 0"
        )
    values = normalize_background(values, name)
    try:
        with add_error_hints():
            selected_channel = _select_channel(pixels, model, options, convertible_modalities)
    except ValueError as error:
        raise UnsupportedImageError(str(error)) from error

    channel = selected_channel if modality.reads_one_channel else None
    instances = _label_instances(values.clip(0), name, modality)
    options = options.replace(axes=None, channel=channel, channel_names=())
    example = Example(name, pixels, instances, options.pixel_size_um, channel, options=options)
    if values.min() >= 0:
        return [example]
    return list(_crop_annotated_regions(example, values >= 0, modality))


def _select_channel(
    pixels: NDArray, model: Model, options: SegmentOptions, convertible_modalities: Sequence[str]
) -> int:
    """Validates the image's modality, and returns the channel that the model reads."""
    channel = -1 if options.channel is None else int(options.channel)
    try:
        return _core.validate_image(model.core, pixels, channel, options.force)
    except _core.ModalityMismatchError as error:
        if set(error.args[1]) & set(convertible_modalities):
            return channel
        raise


def _label_instances(values: NDArray, name: str, modality: Modality) -> NDArray[np.int32]:
    ids = np.union1d(values, [0])
    if len(ids) != 2:
        return np.searchsorted(ids, values).astype(np.int32)
    components, component_count = ndimage.label(values > 0, output=np.int32)
    if component_count > 1 and not modality.needs_full_frame:
        warnings.warn(
            f"{name}: a binary mask; its {component_count} connected components count as nuclei",
            stacklevel=2,
        )
    return components


def _crop_annotated_regions(
    example: Example, annotated_mask: NDArray[np.bool_], modality: Modality
) -> Iterator[Example]:
    """Yields each region's bounding box, with its unannotated pixels set to the background."""
    components = ndimage.label(annotated_mask)[0]
    background_quantile = 0.995 if modality.is_brightfield else 0.1
    for component_id, box in enumerate(ndimage.find_objects(components), start=1):
        mask = components[box] == component_id
        pixels = example.pixels[box].copy()
        pixels[~mask] = np.quantile(pixels[mask], background_quantile, axis=0)
        labels = np.where(mask, example.labels[box], 0)
        labels = np.searchsorted(np.union1d(labels, [0]), labels).astype(np.int32)
        if min(labels.shape) >= 16:
            original = None if mask.all() else (example.pixels[box], mask)
            yield replace(example, pixels=pixels, labels=labels, unmasked=original)
