"""Measures class scores, the positive index on real Ki-67, and class and region timings."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import common
import numpy as np
import slides

import greenseg
from greenseg.evaluate.positivity import score_positivity

BCDATA_PIXEL_SIZE_UM = 0.224


def benchmark_classes(name: str, sets: Path, images: list[np.ndarray]) -> list[object]:
    row: list[object] = [f"`{name}`"]
    for split in ("consep/test", "brca/test"):
        arguments = [
            common.BIN_DIRECTORY / "greenseg",
            "evaluate",
            sets / split,
            "--classes",
            "--json",
        ]
        scores = json.loads(subprocess.check_output([*arguments, "--model", name]))
        class_f1_text = " / ".join(f"{value:.2f}" for value in scores["class_f1"].values())
        row.append(f"{scores['mean_f1']:.3f} ({class_f1_text})")
    unclassified_ms, classified_ms = (
        common.measure_ms_per_megapixel(
            greenseg.load(name), images, 3, pixel_size_um=0.25, classes=classify
        )
        for classify in (False, True)
    )
    return [*row, f"{classified_ms / unclassified_ms - 1:.0%}"]


def benchmark_slide(images: list[np.ndarray], side: int) -> list[list[object]]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "slide.tif")
        region_path = Path(directory, "region.geojson")
        slides.write_slide(path, common.make_mosaic(images, 16 * slides.TILE), side, 1, (1, 4, 16))
        unit_circle = np.exp(2j * np.pi * np.linspace(0, 1, 500))
        circle = side * (0.43 + 0.37j + np.sqrt(0.01 / np.pi) * unit_circle)
        contour = np.column_stack([circle.real, circle.imag]).tolist()
        region_path.write_text(json.dumps({"type": "Polygon", "coordinates": [contour]}))
        cases = {
            "Whole": (),
            "With --classes": ("--classes",),
            "A region of 1%": ("--region", region_path),
        }
        command = common.BIN_DIRECTORY / "greenseg-edge", "run", path, "--out", directory
        times = {
            name: common.run_process(*command, *arguments)[0] for name, arguments in cases.items()
        }
    return [
        [name, f"{seconds:.1f}", f"{seconds / times['Whole']:.1%}"]
        for name, seconds in times.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="a directory with monuseg, consep, brca and bcdata")
    parser.add_argument("--side", type=int, default=32_000, help="the slide's side in pixels")
    args = parser.parse_args()
    images = [example.pixels for example in common.load_examples(args.sets / "monuseg/test")]
    common.print_table(
        ["Mean F1 (each class's)", "CoNSeP", "BRCA-M2C", "Added time"],
        [benchmark_classes(name, args.sets, images) for name in ("he", "he-fast")],
    )
    scores = score_positivity(greenseg.load("ihc"), args.sets / "bcdata/test", BCDATA_PIXEL_SIZE_UM)
    common.print_table(
        ["BCData", "`ihc`"], [[name, f"{value:.3f}"] for name, value in scores.items()]
    )
    common.print_table(["Slide", "Seconds", "Of the whole"], benchmark_slide(images, args.side))


if __name__ == "__main__":
    main()
