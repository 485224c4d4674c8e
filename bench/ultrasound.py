"""Compares `thyroid` and `medsaab` with the paper's baselines: scores, ablation and speed."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import baselines
import common
import networks
import numpy as np
from common import print_table
from numpy.typing import NDArray

import greenseg
from greenseg import _core
from greenseg.evaluate.dataset import Example
from greenseg.model_format.codec import encode_model
from greenseg.train.augment.nodules import enlarge_gland, paste_nodule, remove_nodule
from greenseg.train.augment.ultrasound import MAX_REMOVED_AREA_FRACTION
from greenseg.train.data.scans import align_scans
from greenseg.train.recipes.medsaab import MEDSAAB

METRICS = ("Dice", "IoU", "Precision", "Recall", "Specificity")
ALL_FEATURE_COUNT = 171  # Selecting this many features keeps all of them.
# Each ablation is a recipe and the step at which the training images are subsampled.
ABLATIONS = {
    "Position features alone": (replace(MEDSAAB, patch_sizes_px=()), 1),
    "Patches of 5; half the images": (
        replace(MEDSAAB, patch_sizes_px=(5,), selected_count=ALL_FEATURE_COUNT),
        2,
    ),
    "Patches of 5, 11 and 21; half the images": (
        replace(MEDSAAB, selected_count=ALL_FEATURE_COUNT),
        2,
    ),
    "The same with LAG": (MEDSAAB, 2),
}
Method = Callable[[NDArray], NDArray]


def score_method(method: Method, samples: list[Example]) -> list[float]:
    metrics = common.compute_pixel_metrics(
        (e.labels for e in samples), (method(e.pixels) for e in samples)
    )
    return [metrics[name] for name in METRICS]


def make_method(model: greenseg.Model) -> Method:
    return lambda frame: model.segment(frame).labels


def find_scan_area(example: Example) -> tuple[slice, slice]:
    x, y, width, height = _core.find_scan_area(example.pixels)
    return np.s_[y : y + height, x : x + width]


def crop_example(example: Example, slices: tuple[slice, slice]) -> Example:
    return replace(example, pixels=example.pixels[slices], labels=example.labels[slices])


def crop_nodule_free_strips(example: Example) -> list[Example]:
    """Returns the strips left and right of the nodule that span at least 30% of the scan width."""
    scan = crop_example(example, find_scan_area(example))
    columns = np.flatnonzero(scan.labels.any(axis=0))
    width = scan.labels.shape[1]
    spans = ((0, columns[0]), (columns[-1] + 1, width)) if len(columns) else ()
    return [
        crop_example(scan, np.s_[:, begin:end])
        for begin, end in spans
        if end - begin >= 0.3 * width
    ]


def measure_robustness(
    model: greenseg.Model, test: list[Example], baseline_ms: float
) -> dict[str, object]:
    method = make_method(model)
    margins = ((60, 100), (140, 40))
    padded = [
        replace(e, pixels=np.pad(e.pixels, (*margins, (0, 0))), labels=np.pad(e.labels, margins))
        for e in test
    ]
    frame_dice = np.array([score_method(method, [example])[0] for example in test])
    nodule_free_strips = [strip for example in test for strip in crop_nodule_free_strips(example)]
    false_positive_count = sum(method(strip.pixels).any() for strip in nodule_free_strips)
    ms = 1000 * np.mean(
        [
            common.measure_min_time_s(partial(model.segment, e.pixels, threads=1), 3)
            for e in test[::3]
        ]
    )
    return {
        "Dice with wider margins": score_method(method, padded)[0],
        "Dice without margins": score_method(
            method, [crop_example(e, find_scan_area(e)) for e in test]
        )[0],
        "Frames with Dice over 0.7": f"{np.mean(frame_dice > 0.7):.0%}",
        "Frames with Dice under 0.5": f"{np.mean(frame_dice < 0.5):.0%}",
        "Frames missed, with Dice under 0.1": f"{np.mean(frame_dice < 0.1):.0%}",
        "Nodule-free strips with a false find": (
            f"{false_positive_count} of {len(nodule_free_strips)}"
        ),
        "A frame on one thread; of the baseline": f"{ms:.2f} ms, 1/{baseline_ms / ms:.0f}",
    }


def count_detections_on_edited_frames(
    method: Method, test: list[Example], healthy: list[Example]
) -> dict[str, str]:
    """Tests whether detections depend on the nodule or only on the scanner, by simulated edits."""
    rng = np.random.default_rng(0)
    frames = defaultdict(list)
    for scan in align_scans([*test, *healthy]):
        example = scan.example
        gray = scan.example.pixels.astype(np.float32)
        if example.gland is None:
            frames["Frames with a nodule"].append(gray)
            if example.labels.astype(bool).mean() < MAX_REMOVED_AREA_FRACTION:
                removed = remove_nodule(gray, example.labels > 0, rng)
                frames["Those with a small one, painted out"].append(removed)
            continue
        frames["Healthy frames"].append(gray)
        pasted, labels = paste_nodule(
            *enlarge_gland(gray, example.gland, rng), scan.nodules[0], rng
        )
        frames["Those with a nodule pasted in"] += [pasted] if labels.any() else []
    detections = {
        name: [method(frame.clip(0, 255).astype(np.uint8)).any() for frame in samples]
        for name, samples in frames.items()
    }
    return {
        f"{name}: with a find": f"{sum(is_detected)} of {len(is_detected)}"
        for name, is_detected in detections.items()
    }


def main() -> None:
    parser = common.make_parser(__doc__)
    parser.add_argument(
        "--train", type=Path, metavar="DATA", help="for the learned baselines and the ablation"
    )
    parser.add_argument("--healthy", type=Path, metavar="DATA", help="frames without a nodule")
    args = parser.parse_args()
    test = common.load_examples(args.data, "thyroid")
    baseline_ms = networks.measure_baseline_ms()
    models = {name: greenseg.load(name) for name in ("thyroid", "medsaab")}
    columns = [measure_robustness(model, test, baseline_ms) for model in models.values()]
    if args.healthy:
        healthy = common.load_examples(args.healthy, "thyroid")
        for column, model in zip(columns, models.values(), strict=True):
            column |= count_detections_on_edited_frames(make_method(model), test, healthy)
    print_table(
        ["", *models], [[name, *(column[name] for column in columns)] for name in columns[0]]
    )

    methods = {name: make_method(model) for name, model in models.items()}
    methods["Otsu with morphology"] = baselines.segment_with_otsu
    training = common.load_examples(args.train, "thyroid", "trainval") if args.train else []
    if training:
        methods["Random forest on Haralick features"] = baselines.HaralickForest(training)
        methods["The mean training mask"] = baselines.MeanMask(training)
    print_table(
        ["Method", *METRICS],
        [[name, *score_method(method, test)] for name, method in methods.items()],
    )
    if not training:
        return
    rows = []
    for name, (recipe, image_step) in ABLATIONS.items():
        spec = recipe.fit(training[::image_step], np.random.default_rng(0)).spec
        rows.append([name, *score_method(make_method(greenseg.Model(encode_model(spec))), test)])
    rows.append(["The same with all images, as shipped", *score_method(methods["medsaab"], test)])
    print_table(["medsaab's ablation", *METRICS], rows)


if __name__ == "__main__":
    main()
