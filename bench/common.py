"""Image loading, timing and table output for the benchmarks."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

import greenseg
from greenseg import _core
from greenseg.evaluate.dataset import Example, find_pairs, read_pair
from greenseg.evaluate.metrics import compute_mean_scores, compute_scores
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.synthetic import draw_sample_image

ROOT = Path(__file__).parents[1]
BIN_DIRECTORY = Path(sys.executable).parent
# Each modality's test set, relative to the directory of data sets.
TEST_SETS = {"h&e": "monuseg/test", "fluorescence": "kromp/test", "ultrasound": "ddti/test"}
TEST_SETS["ihc"] = "epcam/test"
ISA_128_BIT = _core.list_instruction_sets()[1]  # Its vectors are 128 bits wide, like a Pi's.


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="images/ and labels/ (default: synthetic images)")
    return parser


def make_h_and_e_parser(description: str | None) -> argparse.ArgumentParser:
    parser = make_parser(description)
    parser.add_argument(
        "--pixel-size", type=float, default=0.25, help="the images' pixel size in um"
    )
    parser.add_argument("--models", nargs="+", default=["he", "he-fast"])
    return parser


def load_examples(directory: Path | None, model: str = "he", split: str = "test") -> list[Example]:
    """Returns the examples as `model` reads them, or synthetic ones if `directory` is None."""
    config = JobConfig(greenseg.load(model))
    if directory:
        return [e for pair in find_pairs(directory, split)[0] for e in read_pair(pair, config)]
    print("No data given: these results are for synthetic images.\n")
    synthetic_images = (draw_sample_image(config.model.input, seed) for seed in range(4))
    return [
        Example("synthetic", np.atleast_3d(pixels), labels) for pixels, labels in synthetic_images
    ]


def score_model(model: greenseg.Model, examples: Iterable[Example]) -> dict[str, float]:
    return compute_mean_scores(
        [compute_scores(e.labels, model.segment(e.pixels).labels) for e in examples]
    )


def compute_pixel_metrics(
    truths: Iterable[NDArray], predictions: Iterable[NDArray]
) -> dict[str, float]:
    """Returns each metric's mean over the images. A zero denominator gives zero."""
    counts = [
        np.bincount((np.where(t > 0, 2, 0) + (f > 0)).ravel(), minlength=4)
        for t, f in zip(truths, predictions, strict=True)
    ]
    tn, fp, fn, tp = np.transpose(counts)
    fractions = {
        "Dice": (2 * tp, 2 * tp + fp + fn),
        "IoU": (tp, tp + fp + fn),
        "Accuracy": (tp + tn, tp + tn + fp + fn),
        "Precision": (tp, tp + fp),
        "Recall": (tp, tp + fn),
        "Specificity": (tn, tn + fp),
    }
    return {
        name: float(np.mean(numerator / denominator.clip(1)))
        for name, (numerator, denominator) in fractions.items()
    }


def measure_min_time_s(call: Callable[[], object], runs: int = 5) -> float:
    times = []
    for _ in range(runs):
        start_s = time.perf_counter()
        call()
        times.append(time.perf_counter() - start_s)
    return min(times)


# A job is a list of calls and the total number of megapixels that they process.
Job = tuple[list[Callable[[], object]], float]
Key = TypeVar("Key")


def make_segmentation_job(
    model: greenseg.Model, images: list[NDArray], **options: float | None
) -> Job:
    """Returns a job that computes labels and measurements, on one thread by default."""
    calls = [partial(model.segment, image, **{"threads": 1} | options) for image in images]
    return calls, sum(image.shape[0] * image.shape[1] for image in images) / 1e6


def time_jobs_interleaved(jobs: dict[Key, Job], rounds: int) -> dict[Key, float]:
    """Returns each job's ms per megapixel, from the fastest round of each of its calls.

    The jobs are interleaved, so that a load spike on the machine does not affect only one of them.
    """
    seconds: dict[Key, list[list[float]]] = {key: [] for key in jobs}
    for _ in range(rounds):
        for key, (calls, _) in jobs.items():
            seconds[key].append([measure_min_time_s(call, 1) for call in calls])
    return {
        key: 1000 * np.min(job_seconds, axis=0).sum() / jobs[key][1]
        for key, job_seconds in seconds.items()
    }


def measure_ms_per_megapixel(
    model: greenseg.Model, images: list[NDArray], runs: int = 5, **options: float | None
) -> float:
    return time_jobs_interleaved({"": make_segmentation_job(model, images, **options)}, runs)[""]


def make_mosaic(images: list[NDArray], side: int) -> NDArray:
    height, width = np.min([image.shape[:2] for image in images], axis=0)
    column_count = -(-side // width)
    row_count = -(-side // height)
    tiles = [
        images[index % len(images)][:height, :width] for index in range(column_count * row_count)
    ]
    rows = [np.hstack(tiles[row * column_count :][:column_count]) for row in range(row_count)]
    return np.ascontiguousarray(np.vstack(rows)[:side, :side])


def run_process(*arguments: object) -> tuple[float, float]:
    """Returns a command's seconds and peak MB. GNU time excludes this process's memory."""
    start_s = time.perf_counter()
    process = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *map(str, arguments)],
        capture_output=True,
        text=True,
        check=True,
    )
    return time.perf_counter() - start_s, int(process.stderr.split()[-1]) * 1024 / 1e6


def build_segment_program(target: str = "native") -> Path:
    """Builds tests/native/segment.c, which calls the C API, under build/."""
    directory = ROOT / "build" / f"bench-{target}"
    toolchain = (
        []
        if target == "native"
        else [f"-DCMAKE_TOOLCHAIN_FILE={ROOT}/edge/toolchains/{target}.cmake"]
    )
    for arguments in (
        ["-S", ROOT / "edge", "-B", directory, *toolchain],
        ["--build", directory, "-j", str(os.cpu_count()), "-t", "segment"],
    ):
        subprocess.run([BIN_DIRECTORY / "cmake", *arguments], check=True, stdout=subprocess.DEVNULL)
    return directory / "segment"


def make_segment_arguments(
    name: str, pixels: NDArray, size_um: float = 0, runs: int = 1
) -> list[str]:
    """Returns the arguments of segment.c for an 8-bit RGB or a grayscale image."""
    pixel_format = 2 if pixels.shape[2:] == (3,) else pixels.itemsize - 1
    model = Path(greenseg.__file__).parent / "models" / f"{name}.gsm"
    return [
        str(argument) for argument in (model, pixel_format, *pixels.shape[1::-1], size_um, 1, runs)
    ]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(
            "| "
            + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
            + " |"
        )
    print(flush=True)
