"""Trains a model's nucleus classifier on classified points."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from tqdm import tqdm

from greenseg import _core
from greenseg.evaluate.class_examples import ClassExample, match_points_to_nuclei, read_class_pair
from greenseg.evaluate.dataset import DataError, find_pairs
from greenseg.model import Model, load
from greenseg.model_format.codec import decode_model, encode_model
from greenseg.options import SegmentOptions
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.segmentation import Segmentation
from greenseg.threads import map_parallel
from greenseg.train.augment.classification import augment_class_example
from greenseg.train.data.spool import Spool
from greenseg.train.stages.classes import FOLD_COUNT, ClassSamples, fit_classifier

_COPIES_PER_IMAGE = 6  # The first is the original, and the others are augmented.
_MIN_NUCLEI_PER_CLASS = 3
_SCALE_JITTER_OCTAVES = 0.12


@dataclass(frozen=True)
class ClassTrainingResult:
    model: Model
    counts: dict[str, int]  # the number of training nuclei of each class
    #: The out-of-fold recall of the appearance stage for each class.
    recalls: dict[str, float]

    def format_summary(self) -> list[str]:
        return [
            f"  {name}: {count} nuclei, {self.recalls[name]:.0%} of them correct when held out"
            for name, count in self.counts.items()
        ]


def train_classes(
    data: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    start: Model | str | os.PathLike[str] = "he",
    *,
    names: Sequence[str] | None = None,
    pixel_size_um: float | None = None,
    channel: int | str | None = None,
    seed: int = 0,
    notes: Mapping[str, str] | None = None,
) -> ClassTrainingResult:
    """Adds a classifier to a model, or replaces its classifier. The segmentation is unchanged.

    Args:
        data: One or more directories with `images/` and `points/`. Points are CSV files with x, y
            and class, or QuPath's classified points, detections and annotations as GeoJSON.
        start: The model that segments the nuclei, or its name or path.
        names: The classes to learn. The default is all classes of the points.
        pixel_size_um: The pixel size of all images, which overrides their metadata.
        channel: The index or name of the nuclear channel, for fluorescence.
        seed: The seed of all random number generators.
        notes: Entries for the model card, such as "data_credit" and "data_licence".

    Raises:
        ValueError: The data or the options are invalid. The message names every invalid file.
    """
    model = start if isinstance(start, Model) else load(start)
    job_config = JobConfig(model, SegmentOptions(pixel_size_um=pixel_size_um, channel=channel))
    job_config.validate_options()
    examples = _read_examples([data] if isinstance(data, str | os.PathLike) else data, job_config)
    available_names = sorted({name for example in examples for name in example.classes.tolist()})
    names = list(dict.fromkeys(names or available_names))
    if not 2 <= len(names) <= _core.MAX_CLASS_COUNT:
        raise ValueError(
            f"expected 2 to {_core.MAX_CLASS_COUNT} classes, found {', '.join(names) or 'none'}"
        )
    image_names = list(dict.fromkeys(example.name for example in examples))
    rng = np.random.default_rng(seed)
    copy_rngs = rng.spawn(_COPIES_PER_IMAGE * len(examples))

    def process_copy(index: int) -> ClassSamples:
        example = examples[index // _COPIES_PER_IMAGE]
        folds = np.full(len(example.points), image_names.index(example.name) % FOLD_COUNT)
        if len(image_names) < FOLD_COUNT:  # Horizontal bands of each image are the folds instead.
            folds = example.points[:, 1].argsort().argsort() * FOLD_COUNT // max(len(folds), 1)
        copy_rng = copy_rngs[index] if index % _COPIES_PER_IMAGE else None
        return _extract_class_samples(model, example, names, folds, copy_rng)

    results = map_parallel(process_copy, len(copy_rngs))
    copies = list(tqdm(results, "computing features", len(copy_rngs), unit="image", disable=None))
    true_classes = np.concatenate([copy.class_indices for copy in copies[::_COPIES_PER_IMAGE]])
    counts_by_index = Counter(true_classes.tolist())
    counts = {name: counts_by_index[index] for index, name in enumerate(names)}
    if rare_classes := [
        f"{name} ({count})" for name, count in counts.items() if count < _MIN_NUCLEI_PER_CLASS
    ]:
        raise ValueError(
            f"fewer than {_MIN_NUCLEI_PER_CLASS} nuclei were detected at the points of "
            f"{', '.join(rare_classes)}; annotate more nuclei, or omit the class"
        )
    classifier, out_of_fold_classes = fit_classifier(copies, names, rng)
    predicted_classes = np.concatenate(out_of_fold_classes[::_COPIES_PER_IMAGE])
    recalls = {
        name: float(np.mean(predicted_classes[true_classes == index] == index))
        for index, name in enumerate(names)
    }
    spec = replace(decode_model(model), classes=classifier)
    card = {key: value for key, value in model.card.items() if not key.startswith("class")}
    card |= {"classes": names, "classes_training_images": len(image_names)}
    card |= {f"classes_{key}": text for key, text in (notes or {}).items() if text}
    card |= {"parameters": spec.count_parameters()}
    return ClassTrainingResult(Model(encode_model(replace(spec, card=card))), counts, recalls)


def _read_examples(
    directories: Sequence[str | os.PathLike[str]], job_config: JobConfig
) -> Spool[ClassExample]:
    examples = Spool[ClassExample]()
    errors = []
    for directory in directories:
        pairs, pairing_errors = find_pairs(Path(directory), classes=True)
        errors += pairing_errors
        for pair in pairs:
            try:
                for example in read_class_pair(pair, job_config):
                    examples.append(example)
            except ValueError as error:
                errors.append(str(error))
    if errors:
        raise DataError(errors)
    return examples


def _extract_class_samples(
    model: Model,
    example: ClassExample,
    class_names: list[str],
    point_folds: np.ndarray,
    rng: np.random.Generator | None,
) -> ClassSamples:
    """Segments the example and labels its nuclei. Without `rng`, the image is not augmented."""
    options = example.options.replace(threads=1, force=True)
    if rng:
        example = augment_class_example(example, model.modality, rng)
        pixel_size_nm = model.core.get_given_pixel_nm(options.pixel_size_um, options.diameter_px)
        jitter = 2 ** rng.uniform(-_SCALE_JITTER_OCTAVES, _SCALE_JITTER_OCTAVES)
        pixel_size_um = np.clip(
            pixel_size_nm / 1000 * jitter,
            model.core.min_pixel_size_um,
            model.core.max_pixel_size_um,
        )
        options = options.replace(diameter_px=model.core.nucleus_diameter_um / pixel_size_um)
    pixels, options, core_options = model.prepare_input(example.pixels, options)
    core_options.appearances = True
    with model.borrow_session() as session:
        core_result = session.segment(pixels, core_options)
    result = Segmentation(core_result, model.core, options)
    point_indices, nucleus_indices = match_points_to_nuclei(result, example.points)
    class_indices = np.full(result.count, -1)
    class_indices[nucleus_indices] = [
        class_names.index(name) if name in class_names else -1
        for name in example.classes[point_indices]
    ]
    nucleus_folds = np.zeros(result.count, np.intp)
    if len(example.points):
        nucleus_folds = point_folds[KDTree(example.points).query(result.values[:, :2])[1]]
    return ClassSamples(core_result.poses, core_result.appearances, class_indices, nucleus_folds)
