"""The arguments that several commands share. Those of SegmentOptions derive from its fields."""

import argparse
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TypeVar

import greenseg
from greenseg import _core
from greenseg.cli.messages import UsageError
from greenseg.export.registry import (
    DEFAULT_OUTPUT_DIRECTORY,
    EXPORTERS,
    ExportOptions,
    parse_export_names,
)
from greenseg.options import DEFAULT_OPTIONS, FLAGS, FlagGroup, SegmentOptions, parse_positive_float
from greenseg.pipeline.jobs.job_config import JobConfig, get_default_model_name, parse_plane

T = TypeVar("T")


def make_argument_type(parse: Callable[[str], T]) -> Callable[[str], T]:
    """Wraps `parse`, so that argparse prints the message of its ValueError."""

    @wraps(parse, updated=())
    def parse_argument(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(error) from None

    return parse_argument


@make_argument_type
def parse_non_negative_int(text: str) -> int:
    if not text.isdecimal():
        raise ValueError(f"expected a non-negative integer, got {text!r}")
    return int(text)


def add_option_flags(parser: argparse.ArgumentParser, *groups: FlagGroup) -> None:
    for name, flag in FLAGS.items():
        if flag.group not in groups:
            continue
        if flag.parse is None:
            parser.add_argument(flag.name, dest=name, action="store_true", help=flag.help)
        else:
            parser.add_argument(
                flag.name,
                dest=name,
                type=make_argument_type(flag.parse),
                default=getattr(DEFAULT_OPTIONS, name),
                metavar=flag.metavar,
                help=flag.help,
            )


def add_model_argument(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    parser.add_argument(
        "--model",
        default=default,
        metavar="NAME|FILE",
        help=f"{', '.join(greenseg.shipped_models())}, or a model file "
        f"(default: {default or 'he, or fluo for 3D'})",
    )


def add_segment_arguments(
    parser: argparse.ArgumentParser, default_model: str | None = None
) -> None:
    add_model_argument(parser, default_model)
    add_option_flags(parser, FlagGroup.READING, FlagGroup.SEGMENTING)


def add_json_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON lines on stdout")


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        dest="output_directory",
        type=Path,
        default=DEFAULT_OUTPUT_DIRECTORY,
        metavar="DIR",
        help="the output directory (default: %(default)s)",
    )
    parser.add_argument(
        "--export",
        type=make_argument_type(parse_export_names),
        metavar="LIST",
        help=f"any of {', '.join(EXPORTERS)} "
        "(default: labels,overlay,csv; for slides, geojson,overlay,csv,report,density)",
    )
    add_option_flags(parser, FlagGroup.MEASURING)


def add_batch_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments that `run` and `watch` share."""
    add_output_arguments(parser)
    parser.add_argument(
        "--plane",
        type=make_argument_type(parse_plane),
        metavar="N|all|max|3d",
        help="one image of a series, from 0; each in turn; a z-stack's projection; or 3D objects",
    )
    add_option_flags(parser, FlagGroup.STACK)
    parser.add_argument(
        "--region",
        type=Path,
        metavar="FILE|DIR",
        help="count only within these annotations; a directory's files are paired by name",
    )
    add_segment_arguments(parser)
    add_json_argument(parser)


def add_debounce_argument(parser: argparse.ArgumentParser, default_s: float) -> None:
    parser.add_argument(
        "--settle",
        dest="debounce_s",
        type=make_argument_type(parse_positive_float),
        default=default_s,
        metavar="SECONDS",
        help="how long a file must stay unchanged before it is read (default: %(default)g)",
    )


def get_segment_options(args: argparse.Namespace) -> SegmentOptions:
    return SegmentOptions(**{name: getattr(args, name) for name in FLAGS if name in args})


def make_job_config(args: argparse.Namespace) -> JobConfig:
    """Loads the model, and raises UsageError for options that would fail for every input."""
    _core.get_instruction_set()  # validates GREENSEG_ISA
    plane = getattr(args, "plane", None)
    model_name = get_default_model_name(plane) if args.model is None else args.model
    config = JobConfig(
        greenseg.load(model_name),
        get_segment_options(args),
        ExportOptions(args.output_directory, args.export) if "export" in args else ExportOptions(),
        model_name,
        plane,
        getattr(args, "region", None),
    )
    validate_usage(config)
    return config


def validate_usage(config: JobConfig) -> None:
    try:
        config.validate_options()
    except ValueError as error:
        raise UsageError(error) from None
