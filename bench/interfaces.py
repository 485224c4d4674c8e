"""Times every model through C, Python and the command, at three sizes, and each export."""

import argparse
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import common
import networks
import numpy as np
from common import print_table
from numpy.typing import NDArray
from PIL import Image

import greenseg
from greenseg.export.registry import ExportOptions
from greenseg.io.input_spec import InputSpec
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.pipeline.single_input import export_unless_slide

SIDES = (256, 1000, 4000)
EXPORTS = ("labels", "overlay", "csv", "geojson", "imagej")


def make_test_image(side: int, images: list[NDArray], modality: str) -> NDArray:
    """Returns a crop or a mosaic of the images, or one resized frame for ultrasound."""
    if modality == "ultrasound":
        return np.asarray(Image.fromarray(images[0][..., 0]).resize((side, side)))
    return common.make_mosaic(
        [image for image in images if image.shape == images[-1].shape], side
    ).squeeze()


def time_interfaces(name: str, path: Path, program: Path) -> tuple[list[float], float]:
    """Returns the single-thread seconds of C, Python and the command, and the latter's peak MB."""
    pixels = np.asarray(Image.open(path))
    model = greenseg.load(name)
    runs = 7 if pixels.shape[0] < 2000 else 3
    arguments = common.make_segment_arguments(name, pixels, runs=runs)
    process = subprocess.run(
        [program, *arguments], input=pixels.tobytes(), capture_output=True, check=True
    )
    python_s = common.measure_min_time_s(partial(model.segment, pixels, threads=1), runs)
    command = [
        common.BIN_DIRECTORY / "greenseg-edge",
        "run",
        path,
        "--model",
        name,
        "--threads",
        1,
        "--out",
        path.parent,
    ]
    command_s, peak_mb = min(common.run_process(*command) for _ in range(runs))
    return [float(process.stderr.split()[0]), python_s, command_s], peak_mb


def measure_export_ms(model: greenseg.Model, path: Path, exports: tuple[str, ...]) -> float:
    """Returns the time to read the file and render the exports, excluding segmentation."""
    start_s = time.perf_counter()
    config = JobConfig(model, greenseg.SegmentOptions(threads=1), ExportOptions(names=exports))
    record, _ = export_unless_slide(InputSpec(path), config)
    return 1000 * (time.perf_counter() - start_s - record.seconds)


def benchmark_default_command(path: Path) -> str:
    """Times the command with no options, and therefore on all cores."""
    arguments = (common.BIN_DIRECTORY / "greenseg-edge", "run", path, "--out", path.parent)
    seconds, peaks_mb = np.transpose([common.run_process(*arguments) for _ in range(21)])
    min_ms = 1000 * seconds.min()
    median_ms = 1000 * np.median(seconds)
    baseline_ms = networks.measure_baseline_ms()
    return (
        f"No options, 1000 x 1000: {min_ms:.0f} ms at best and {median_ms:.0f} ms as a median,  "
        f"{min_ms / baseline_ms:.2f} and {median_ms / baseline_ms:.2f} of the baseline; "
        f"{peaks_mb.max():.0f} MB"
    )


def measure_stream_memory_mb(image: NDArray, frame_count: int) -> tuple[float, float]:
    """Returns the resident memory after a tenth of the frames, and after all frames."""
    sizes = []
    with greenseg.Stream(greenseg.load("he-fast"), when_full="block") as stream:
        for frame in range(1, frame_count + 1):
            stream.submit(image[frame % 700 :, frame % 500 :][:256, :256])
            if frame in (frame_count // 10, frame_count):
                stream.flush()
                sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6)
    return sizes[0], sizes[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help=f"holds {', '.join(common.TEST_SETS.values())}")
    parser.add_argument("--models", nargs="+", default=greenseg.shipped_models())
    args = parser.parse_args()
    program = common.build_segment_program()
    rows = []
    exports = []
    print(f"Baseline: {networks.measure_baseline_ms():.0f} ms\n")
    with tempfile.TemporaryDirectory() as directory:
        for name in args.models:
            model = greenseg.load(name)
            cells = []
            modality = model.input
            for side in SIDES:
                if not (path := Path(directory) / f"{modality}-{side}.png").exists():
                    images = [
                        e.pixels
                        for e in common.load_examples(
                            args.data and args.data / common.TEST_SETS[modality], name
                        )
                    ]
                    Image.fromarray(make_test_image(side, images, modality)).save(
                        path, compress_level=6 if side < 2000 else 1
                    )
                times, peak_mb = time_interfaces(name, path, program)
                cells.append(
                    " / ".join(f"{1000 * s:.{int(s < 0.1)}f}" for s in times)
                    + f" ({peak_mb:.0f} MB)"
                )
                if name in ("he", "fluo", "thyroid"):
                    export_times_ms = [
                        min(
                            measure_export_ms(model, path, (e,))
                            for _ in range(3 if side < 2000 else 1)
                        )
                        for e in EXPORTS
                    ]
                    exports.append([f"{name}, {side}", *(f"{ms:.1f}" for ms in export_times_ms)])
            rows.append([name, *cells])
        print_table(["ms: C / Python / command", *(f"{side} x {side}" for side in SIDES)], rows)
        print_table(["ms to read a PNG and make", *EXPORTS], exports)
        if (tile := Path(directory) / "h&e-1000.png").exists():
            print(benchmark_default_command(tile))

    initial_memory_mb, final_memory_mb = measure_stream_memory_mb(
        common.load_examples(args.data and args.data / common.TEST_SETS["h&e"])[0].pixels, 10_000
    )
    print(
        f"A stream's process: {initial_memory_mb:.1f} MB after 1,000 frames, "
        f"and {final_memory_mb:.1f} MB after 10,000"
    )


if __name__ == "__main__":
    main()
