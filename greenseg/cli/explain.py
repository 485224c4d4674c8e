"""Write a page that shows why one pixel got its answer."""

import argparse
from pathlib import Path

from greenseg.atomic import prepare_directory, write_atomically
from greenseg.cli import options
from greenseg.cli.messages import log_message
from greenseg.errors import INPUT_ERRORS, format_error
from greenseg.export.registry import DEFAULT_OUTPUT_DIRECTORY
from greenseg.io.input_spec import InputSpec


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", type=Path, metavar="IMAGE")
    parser.add_argument(
        "--at",
        dest="point",
        type=_parse_point,
        required=True,
        metavar="X,Y",
        help="the pixel's column and row, from 0",
    )
    parser.add_argument(
        "--out",
        dest="output_path",
        type=Path,
        default=DEFAULT_OUTPUT_DIRECTORY,
        metavar="DIR|FILE.html",
        help="default: %(default)s",
    )
    parser.add_argument(
        "--plane",
        type=options.parse_non_negative_int,
        metavar="N",
        help="one image of a series, from 0",
    )
    options.add_segment_arguments(parser)


def run_command(args: argparse.Namespace) -> int:
    from greenseg.explain.pixel import render_explanation_page

    config = options.make_job_config(args)
    x, y = args.point
    path = args.output_path
    if path.suffix.lower() != ".html":
        path /= f"{args.image.stem}.explain-{x}-{y}.html"
    try:
        image = config.open_image(InputSpec(args.image, args.plane))
        segment_options = config.resolve_options(image)[0]
        page = render_explanation_page(
            config.model, image.pixels, x, y, args.image.name, segment_options
        )
    except INPUT_ERRORS as error:
        log_message(format_error(error, args.image))
        return 1
    prepare_directory(path.parent)
    write_atomically({path: page})
    log_message(f"wrote {path}")
    return 0


def _parse_point(text: str) -> tuple[int, int]:
    """Parses pixel indices, or a centroid's fractional coordinates from the CSV."""
    try:
        x, y = (int(float(part) // 1) for part in text.split(","))
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"expected X,Y such as 120,80, got {text!r}") from None
    return x, y
