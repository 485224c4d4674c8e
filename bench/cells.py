"""Measures the time of markers, rings and 3D linking, and the throughput and memory of a plate."""

import argparse
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import common
import numpy as np
import tifffile

import greenseg
from greenseg.synthetic import draw_cells, draw_stack

COMMAND = common.BIN_DIRECTORY / "greenseg-edge", "run"
SEGMENT_ONLY_SCRIPT = """
import sys, pathlib, tifffile, greenseg
model, files = greenseg.load("fluo"), sorted(pathlib.Path(sys.argv[1]).iterdir())
for field in zip(files[::3], files[1::3], files[2::3]):
    model.segment([*map(tifffile.imread, field)][0], diameter_px=float(sys.argv[2]), threads=1)
"""


def benchmark_markers(name: str, images: list[np.ndarray]) -> list[object]:
    """Returns the added time relative to segmenting one channel without any measurements."""
    model = greenseg.load("fluo")
    segmentation_s = 0.0
    total_s = 0.0
    for image in images:
        options = {"diameter_px": model.segment(image).assumed_diameter_px, "threads": 1}
        segment_one_channel = partial(model.segment, image, **options)
        segment_four_channels = partial(
            model.segment, image.repeat(4, 2), **options, axes="YXC", channel=0, ring=5
        )
        segmentation_s += (
            common.measure_min_time_s(segment_one_channel, 3)
            - segment_one_channel().cost["stages"]["measure"]["seconds"]
        )
        total_s += common.measure_min_time_s(segment_four_channels, 3)
    return [name, f"{total_s / segmentation_s - 1:.0%}"]


def benchmark_plate(well_count: int, side: int) -> list[object]:
    draw_site = cache(
        lambda seed, dose: draw_cells(side, side**2 // 3000, seed, dose / 11, 1 + dose / 5)
    )
    with tempfile.TemporaryDirectory() as directory:
        (plate := Path(directory, "plate")).mkdir()
        for well, site in np.ndindex(well_count, 4):
            for channel, stain in enumerate(("DAPI", "GFP", "p65")):
                name = (
                    f"{'ABCDEFGH'[well // 12]}{well % 12 + 1:02d}_s{site}_w{channel + 1}{stain}.tif"
                )
                tifffile.imwrite(plate / name, draw_site(site, well % 12)[0][..., channel])
        arguments = "--model", "fluo", "--ring", 6, "--positive", "GFP>1200", "--export", "table"
        seconds, peak_mb = common.run_process(
            *COMMAND, plate, *arguments, "--out", directory, "--threads", 1
        )
        diameter_px = (
            greenseg.load("fluo").segment(draw_site(0, 0)[0], channel=0).assumed_diameter_px
        )
        segment_only_s = common.run_process(
            sys.executable, "-c", SEGMENT_ONLY_SCRIPT, plate, diameter_px
        )[0]
        table = np.genfromtxt(
            Path(directory, "objects.csv"),
            None,
            delimiter=",",
            names=True,
            encoding="utf-8",
            usecols=("well", "positive", "ratio_p65"),
        )
    errors = []
    for well in np.unique(table["well"]):
        well_rows = table[table["well"] == well]
        dose = int(well[1:]) - 1
        ratio = np.median(well_rows["ratio_p65"]) / (1 + dose / 5)
        errors.append([abs(well_rows["positive"].mean() - dose / 11), abs(ratio - 1)])
    max_errors = np.max(errors, axis=0)
    return [
        well_count,
        f"{seconds:.1f}",
        f"{segment_only_s / seconds:.0%}",
        f"{peak_mb:.0f}",
        f"{100 * max_errors[0]:.1f}",
        f"{max_errors[1]:.1%}",
    ]


def benchmark_linking(name: str, stacks: list[np.ndarray]) -> list[object]:
    model = greenseg.load("fluo")
    seconds = np.zeros(3)
    for stack in stacks:
        options = {"diameter_px": model.segment_stack(stack).assumed_diameter_px, "channel": 0}
        runs = (
            lambda s=stack, o=options: [model.segment(plane, threads=1, **o).count for plane in s],
            lambda s=stack, o=options: model.segment_stack(s, threads=1, **o).count,
            lambda s=stack: model.segment_stack(s, threads=1).count,
        )
        seconds += [common.measure_min_time_s(run, 3) for run in runs]
    return [
        name,
        f"{seconds[0]:.2f}",
        *(f"{stack_s / seconds[0] - 1:.0%}" for stack_s in seconds[1:]),
    ]


def benchmark_stack_memory(stack: np.ndarray, repeat_count: int) -> list[object]:
    with tempfile.TemporaryDirectory() as directory:
        tifffile.imwrite(path := Path(directory, "stack.tif"), np.tile(stack, (repeat_count, 1, 1)))
        seconds, peak_mb = common.run_process(*COMMAND, path, "--plane", "3d", "--out", directory)
    return [
        repeat_count * len(stack),
        f"{repeat_count * stack.nbytes / 1e6:.0f}",
        f"{seconds:.1f}",
        f"{peak_mb:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="a directory with kromp and embryo3d")
    parser.add_argument("--side", type=int, default=768, help="a plate field's side in pixels")
    args = parser.parse_args()
    real_images = [
        example.pixels for example in common.load_examples(args.sets / "kromp/test", "fluo")[::3]
    ]
    crowded = draw_cells(1000, 800)[0][..., :1].copy()
    common.print_table(
        ["Four channels and a ring", "Added time"],
        [benchmark_markers("Kromp", real_images), benchmark_markers("Drawn", [crowded])],
    )
    common.print_table(
        ["Wells", "Seconds", "Of the bare rate", "Peak MB", "Worst share, points", "Worst ratio"],
        [benchmark_plate(well_count, args.side) for well_count in (24, 96)],
    )
    embryos = [*map(tifffile.imread, sorted(args.sets.glob("embryo3d/test/images/*")))]
    large = draw_stack(32, 768, 1000)[0]
    common.print_table(
        ["Stacks", "Planes alone, s", "Added by linking", "With the scale estimated"],
        [benchmark_linking("Embryos", embryos), benchmark_linking("Drawn", [large])],
    )
    common.print_table(
        ["Planes", "File, MB", "Seconds", "Peak MB"],
        [benchmark_stack_memory(large, n) for n in (1, 6)],
    )


if __name__ == "__main__":
    main()
