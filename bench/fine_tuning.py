"""Trains on five images: `--quick` from scratch, and `--quick --from he` on another lab's data.

The models are scored and discarded. From MoNuSeg it takes every sixth training image. From TNBC
it takes the image with the most nuclei on each of the first five slides, and scores on the rest.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import common
import numpy as np

from greenseg.evaluate.dataset import Pair, find_pairs
from greenseg.io.image_file import read_image
from greenseg.io.scene import ReaderOptions

TRAINING_IMAGE_COUNT = 5


def link_dataset(pairs: list[Pair], directory: Path) -> Path:
    """Creates a DATA directory of symlinks to `pairs`, and returns its path."""
    for pair in pairs:
        for subdirectory, path in (("images", pair.image), ("labels", pair.labels)):
            (directory / subdirectory).mkdir(parents=True, exist_ok=True)
            (directory / subdirectory / path.name).symlink_to(path.resolve())
    return directory


def count_nuclei(pair: Pair) -> int:
    return (
        len(
            np.unique(
                read_image(pair.labels, reader_options=ReaderOptions(is_label_image=True)).pixels
            )
        )
        - 1
    )


def evaluate_model(data: Path, model: object) -> list[float]:
    arguments = [common.BIN_DIRECTORY / "greenseg", "evaluate", data, "--json", "--model", model]
    scores = json.loads(subprocess.check_output(arguments, stderr=subprocess.DEVNULL))
    return [scores["aji"], scores["pq"]]


def train_and_evaluate(
    pairs: list[Pair], test: Path, directory: Path, *options: str
) -> list[object]:
    data = link_dataset(pairs, directory)
    model = directory / "trained.gsm"
    seconds, peak_mb = common.run_process(
        common.BIN_DIRECTORY / "greenseg", "train", data, "--quick", "--out", model, *options
    )
    return [f"{seconds:.0f} s, {peak_mb / 1000:.1f} GB", *evaluate_model(test, model)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds monuseg/ and tnbc/")
    data = parser.parse_args().data
    monuseg, tnbc = (find_pairs(data / name, "test")[0] for name in ("monuseg/train", "tnbc/all"))
    slides: dict[str, list[Pair]] = {}
    for pair in tnbc:
        slides.setdefault(pair.image.name.split("_")[0], []).append(pair)
    training_slides = list(slides.values())[:TRAINING_IMAGE_COUNT]
    test_slides = list(slides.values())[TRAINING_IMAGE_COUNT:]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        test_directory = link_dataset(
            [pair for slide in test_slides for pair in slide], directory / "unseen"
        )
        tnbc_pairs = [max(slide, key=count_nuclei) for slide in training_slides]
        monuseg_pairs = monuseg[:: len(monuseg) // TRAINING_IMAGE_COUNT]
        rows = [
            ["TNBC's other patients: he", "", *evaluate_model(test_directory, "he")],
            [
                "The same, adapted",
                *train_and_evaluate(
                    tnbc_pairs, test_directory, directory / "adapted", "--from", "he"
                ),
            ],
            [
                "MoNuSeg test: from nothing",
                *train_and_evaluate(monuseg_pairs, data / "monuseg/test", directory / "new"),
            ],
        ]
    common.print_table(["No options", "Training", "AJI", "PQ"], rows)


if __name__ == "__main__":
    main()
