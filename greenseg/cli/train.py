"""Fit a model to labelled images."""

import argparse
import time
from pathlib import Path

import greenseg
from greenseg.atomic import prepare_directory, write_atomically
from greenseg.cli import options
from greenseg.cli.messages import UsageError, log_message
from greenseg.model import Model
from greenseg.options import FlagGroup, parse_positive_float
from greenseg.pipeline.jobs.job_config import JobConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", nargs="+", type=Path, metavar="DATA", help="a directory with images/ and labels/"
    )
    parser.add_argument("--recipe", metavar="NAME", help="a shipped model's name (default: he)")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: RECIPE.gsm")
    parser.add_argument("--quick", action="store_true", help="fewer trees, for a few images")
    parser.add_argument("--from", dest="start", metavar="NAME|FILE", help="a model to adapt")
    parser.add_argument(
        "--classes", action="store_true", help="learn classes from points/, for the --from model"
    )
    parser.add_argument(
        "--stacks",
        action="store_true",
        help="learn to link planes from 3D labels, for the --from model",
    )
    parser.add_argument("--only", metavar="CLASS,...", help="the classes to learn (default: all)")
    parser.add_argument("--held-out", type=Path, metavar="DATA", help="other images to score on")
    parser.add_argument(
        "--curves", type=Path, metavar="FILE", help="nsgusl's feature losses, as CSV or an image"
    )
    parser.add_argument(
        "--weights",
        type=_parse_weights,
        metavar="W,...",
        help="each DATA's sampling weight (default: the square root of its number of images)",
    )
    options.add_option_flags(parser, FlagGroup.READING)
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.add_argument(
        "--credit", default="", metavar="TEXT", help="the data's credit, for the model card"
    )
    parser.add_argument(
        "--licence", default="", metavar="TEXT", help="the data's licence, for the model card"
    )


def run_command(args: argparse.Namespace) -> int:
    _validate_arguments(args)
    start_time = time.perf_counter()
    if args.classes:
        output_path, model, summary_lines = _train_classifier(args)
    elif args.stacks:
        output_path, model, summary_lines = _train_linking(args)
    else:
        output_path, model, summary_lines = _train_segmentation(args)
    elapsed_s = time.perf_counter() - start_time
    duration = f"{elapsed_s:.0f} seconds" if elapsed_s < 60 else f"{elapsed_s / 60:.1f} minutes"
    log_message(f"wrote {output_path} ({model.file_bytes / 1000:.0f} kB) in {duration}")
    for line in summary_lines:
        log_message(line)
    return 0


def _validate_arguments(args: argparse.Namespace) -> None:
    if args.seed < 0:
        raise UsageError(f"--seed is {args.seed}, expected 0 or more")
    if args.only and not args.classes:
        raise UsageError("--only is given without --classes, expected both")
    if args.classes and args.stacks:
        raise UsageError("--classes and --stacks are both given, expected at most one")
    segmentation_flags = {
        "--recipe": args.recipe,
        "--quick": args.quick,
        "--held-out": args.held_out,
        "--curves": args.curves,
        "--weights": args.weights,
    }
    given_flags = [flag for flag, value in segmentation_flags.items() if value]
    if (args.classes or args.stacks) and given_flags:
        mode_flag = "--classes" if args.classes else "--stacks"
        raise UsageError(f"{mode_flag} cannot be combined with {', '.join(given_flags)}")


def _train_classifier(args: argparse.Namespace) -> tuple[Path, Model, list[str]]:
    from greenseg.train.fit_classes import train_classes

    start = greenseg.load(args.start or "he")
    output_path = args.out or Path("classes.gsm")
    options.validate_usage(JobConfig(start, options.get_segment_options(args)))
    _prepare_output_paths(output_path)
    result = train_classes(
        args.data,
        start,
        names=args.only and [name.strip() for name in args.only.split(",")],
        pixel_size_um=args.pixel_size_um,
        channel=args.channel,
        seed=args.seed,
        notes=_get_card_notes(args),
    )
    result.model.save(output_path)
    return output_path, result.model, result.format_summary()


def _train_linking(args: argparse.Namespace) -> tuple[Path, Model, list[str]]:
    from greenseg.train.fit_linking import train_linking

    output_path = args.out or Path("stacks.gsm")
    _prepare_output_paths(output_path)
    model = train_linking(
        args.data,
        args.start or "fluo",
        channel=args.channel,
        seed=args.seed,
        notes=_get_card_notes(args),
    )
    model.save(output_path)
    return output_path, model, []


def _train_segmentation(args: argparse.Namespace) -> tuple[Path, Model, list[str]]:
    from greenseg.train.features.curves import CURVE_SUFFIXES, render_curves
    from greenseg.train.fit import choose_recipe, make_untrained_model, train

    start = greenseg.load(args.start) if args.start else None
    try:
        name, recipe = choose_recipe(args.recipe, args.quick, start)
    except ValueError as error:
        raise UsageError(error) from None
    options.validate_usage(
        JobConfig(make_untrained_model(recipe), options.get_segment_options(args))
    )
    if args.curves and name != "nsgusl":
        raise UsageError(f"--curves needs the nsgusl recipe, but --recipe is {name}")
    if args.curves and args.curves.suffix.lower() not in CURVE_SUFFIXES:
        raise UsageError(
            f"--curves is {args.curves}, expected a name ending in {', '.join(CURVE_SUFFIXES)}"
        )
    if args.weights and len(args.weights) != len(args.data):
        raise UsageError(
            f"--weights has {len(args.weights)} values, "
            f"expected {len(args.data)} (one for each DATA directory)"
        )
    output_path = args.out or Path(f"{name}.gsm")
    _prepare_output_paths(output_path, args.curves)

    result = train(
        args.data,
        name,
        quick=args.quick,
        start=start,
        weights=args.weights,
        held_out=args.held_out,
        pixel_size_um=args.pixel_size_um,
        channel=args.channel,
        seed=args.seed,
        notes=_get_card_notes(args),
    )
    result.model.save(output_path)
    if args.curves:
        write_atomically({args.curves: render_curves(result.selectors, args.curves.suffix.lower())})
    return output_path, result.model, result.format_summary()


def _get_card_notes(args: argparse.Namespace) -> dict[str, str]:
    return {"data_credit": args.credit, "data_licence": args.licence}


def _prepare_output_paths(*paths: Path | None) -> None:
    for path in filter(None, paths):
        if path.is_dir():
            raise ValueError(f"{path}: the output path is a directory, expected a file name")
        prepare_directory(path.parent)


def _parse_weights(text: str) -> list[float]:
    return [options.make_argument_type(parse_positive_float)(value) for value in text.split(",")]
