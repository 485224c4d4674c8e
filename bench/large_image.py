"""Measures peak memory on a 12-megapixel JPEG, and compares the labels with an untiled run's."""

import tempfile
from pathlib import Path

import common
import numpy as np
import tifffile
from PIL import Image

import greenseg

WIDTH, HEIGHT = 4056, 3040
MAX_UNTILED_PIXEL_SIZE_UM = 1  # Above this, an untiled run needs over 10 GB.


def main() -> None:
    parser = common.make_h_and_e_parser(__doc__)
    parser.add_argument("--sizes", nargs="+", type=float, default=[0.25, 0.5, 1, 2], help="in um")
    args = parser.parse_args()
    images = [Image.fromarray(e.pixels) for e in common.load_examples(args.data)]
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for name, size_um in ((name, size) for name in args.models for size in args.sizes):
            downsampled = [
                np.asarray(i.reduce(max(round(size_um / args.pixel_size), 1))) for i in images
            ]
            path = Path(directory) / "frame.jpg"
            Image.fromarray(common.make_mosaic(downsampled, WIDTH)[:HEIGHT]).save(path, quality=92)
            arguments = ("run", path, "--model", name, "--pixel-size", size_um, "--out", directory)
            seconds, peak_mb = common.run_process(
                common.BIN_DIRECTORY / "greenseg-edge", *arguments
            )
            labels = tifffile.imread(path.with_suffix(".labels.tif"))
            differing_pixel_count = "not run"
            if size_um <= MAX_UNTILED_PIXEL_SIZE_UM:
                model = greenseg.load(name)
                rgb = np.asarray(Image.open(path))
                options = greenseg.SegmentOptions(pixel_size_um=size_um)
                pixels, _, core_options = model.prepare_input(rgb, options)
                core_options.scratch_bytes = np.inf
                with model.borrow_session() as session:
                    untiled = session.segment(pixels, core_options)
                differing_pixel_count = int((untiled.labels != labels).sum())
            cells = f"{labels.max():,}", f"{seconds:.1f}", f"{peak_mb:.0f}", differing_pixel_count
            rows.append([f"{name}, {size_um:g} um", *cells])
    common.print_table(
        ["12 megapixels", "Nuclei", "Seconds", "Peak MB", "Pixels that differ"], rows
    )


if __name__ == "__main__":
    main()
