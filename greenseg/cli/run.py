"""Segment images and slides, and write their labels, overlays, outlines and measurements."""

import argparse
import logging
import sys
from contextlib import nullcontext
from glob import glob
from pathlib import Path

from greenseg.atomic import prepare_directory
from greenseg.cli import options
from greenseg.cli.messages import FatalError, print_library_log, substitute_flags
from greenseg.cli.record_printer import print_records
from greenseg.export.image_writers import preload_encoders
from greenseg.io.file_names import check_pattern
from greenseg.pipeline.batch import BatchOptions, run_batch
from greenseg.pipeline.jobs.workers import ClusterConnectionError, open_workers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", type=Path, metavar="INPUT", help="an image, a slide or a directory"
    )
    options.add_batch_arguments(parser)
    parser.add_argument(
        "--recursive", action="store_true", help="include subdirectories, mirrored under --out"
    )
    parser.add_argument(
        "--pattern",
        type=options.make_argument_type(_parse_pattern),
        metavar="REGEX|none",
        help="parses file names, with groups such as (?P<channel>..) and (?P<well>..) "
        "(default: the common microscopes' conventions)",
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler to run on")


def run_command(args: argparse.Namespace) -> int:
    config = options.make_job_config(args)
    prepare_directory(args.output_directory)
    paths = args.inputs
    if sys.platform == "win32":  # its shells leave wildcards to the program
        paths = [match for path in paths for match in _expand_wildcards(path)]
    batch_options = BatchOptions(args.recursive, args.pattern, rewrite_error=substitute_flags)
    with (
        print_library_log(logging.WARNING if args.json else logging.INFO),
        nullcontext() if args.export else preload_encoders(),
        open_workers(args.scheduler, args.threads) as workers,
    ):
        try:
            records = run_batch(paths, config, batch_options, workers)
            return 0 if print_records(records, config.model.modality, args.json) else 1
        except ClusterConnectionError as error:
            raise FatalError(f"{args.scheduler}: {error}") from error


def _parse_pattern(text: str) -> str:
    check_pattern(text)
    return text


def _expand_wildcards(path: Path) -> list[Path]:
    """Expands * and ?, which a Windows file name cannot contain. Brackets are literal."""
    return sorted(map(Path, glob(str(path).replace("[", "[[]")))) or [path]  # noqa: PTH207
