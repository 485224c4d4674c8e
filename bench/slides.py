"""Compares the command's time and memory on generated slides with segmentation in memory."""

import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import common
import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image

import greenseg
from greenseg.threads import count_usable_cores

TILE = 256


def generate_jpeg_tiles(tissue: NDArray, side: int, tissue_fraction: float) -> Iterator[bytes]:
    """Yields tiles that repeat `tissue` over `tissue_fraction` of the width, then background."""

    @cache
    def encode_tile(y: int, x: int, tissue_width: int) -> bytes:
        pixels = tissue[y : y + TILE, x : x + TILE].copy()
        pixels[:, tissue_width:] = 242
        return imagecodecs.jpeg8_encode(pixels, 85, subsampling="420")

    for y in range(0, side, TILE):
        for x in range(0, side, TILE):
            yield encode_tile(
                y % len(tissue), x % len(tissue), int(np.clip(tissue_fraction * side - x, 0, TILE))
            )


def write_slide(
    path: Path, tissue: NDArray, side: int, tissue_fraction: float, levels: tuple[int, ...]
) -> None:
    """Writes a JPEG-compressed pyramid at 0.25 um per pixel."""
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for factor in levels:
            tiff.write(
                generate_jpeg_tiles(
                    np.asarray(Image.fromarray(tissue).reduce(factor)),
                    side // factor,
                    tissue_fraction,
                ),
                shape=(side // factor, side // factor, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                subfiletype=int(factor > 1),
                metadata=None,
                resolution=(4e4 / factor,) * 2,
                resolutionunit="CENTIMETER",
            )


def main() -> None:
    parser = common.make_parser(__doc__)
    parser.add_argument("--sides", nargs="+", type=int, default=[10_000, 32_000])
    parser.add_argument("--threads", type=int, default=count_usable_cores())
    args = parser.parse_args()
    images = [example.pixels for example in common.load_examples(args.data)]
    tissue = common.make_mosaic(images, 16 * TILE)
    model = greenseg.load("he")
    measure_in_memory = partial(
        common.measure_ms_per_megapixel,
        model,
        [tissue],
        3,
        pixel_size_um=0.25,
        threads=args.threads,
    )

    cases = [(side, 1.0, (1,)) for side in args.sides]
    cases += [
        (args.sides[-1], tissue_fraction, levels)
        for tissue_fraction, levels in ((0.25, (1, 4, 16)), (1.0, (1, 2, 4, 16)))
    ]
    runs = {case: list[tuple[float, float]]() for case in cases}
    rates = []
    with tempfile.TemporaryDirectory() as directory:
        paths = {case: Path(directory, f"{index}.tif") for index, case in enumerate(cases)}
        for case, path in paths.items():
            write_slide(path, tissue, *case)
        for case, path in 3 * [*paths.items()]:  # Cases are interleaved, as the load may change.
            arguments = ("run", path, "--out", directory, "--threads", args.threads)
            runs[case].append(
                common.run_process(common.BIN_DIRECTORY / "greenseg-edge", *arguments)
            )
            rates.append(measure_in_memory())
    print(f"In memory, on {args.threads} threads: {min(rates):.1f} ms per megapixel\n")

    rows = []
    for (side, tissue_fraction, levels), measurements in runs.items():
        seconds = np.min(measurements, axis=0)[0]
        peak_mb = np.max(measurements, axis=0)[1]
        relative_rate = min(rates) / (seconds * 1e9 / (tissue_fraction * side**2))
        cells = f"{seconds:.1f}", f"{peak_mb:.0f}", f"{relative_rate:.0%}"
        rows.append([f"{side:,}", f"{tissue_fraction:.0%}", ", ".join(map(str, levels)), *cells])
    common.print_table(
        ["Side", "Tissue", "Levels", "Seconds", "Peak MB", "Of the in-memory rate"], rows
    )


if __name__ == "__main__":
    main()
