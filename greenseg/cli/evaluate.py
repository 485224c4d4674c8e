"""Score a model against labelled images: AJI, Dice, IoU, F1 and PQ, or the F1 of its classes."""

import argparse
import json
from pathlib import Path

from greenseg.atomic import prepare_directory, write_atomically
from greenseg.cli import options
from greenseg.cli.messages import UsageError, escape_control_characters, log_message
from greenseg.errors import INPUT_ERRORS, format_error
from greenseg.export.registry import DEFAULT_OUTPUT_DIRECTORY

_REPORTED_EXAMPLE_COUNT = 8  # the report shows this many with the lowest scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", type=Path, metavar="DATA", help="a directory with images/ and labels/"
    )
    options.add_segment_arguments(parser)
    parser.add_argument("--classes", action="store_true", help="score the classes, on points/")
    parser.add_argument(
        "--plane",
        choices=("all", "3d"),
        help="score a stack's planes, or its 3D objects (default: as it is labelled)",
    )
    options.add_json_argument(parser)
    parser.add_argument(
        "--report",
        nargs="?",
        type=Path,
        const=DEFAULT_OUTPUT_DIRECTORY / "report.html",
        metavar="FILE",
        help="write a page with the worst images (default: %(const)s)",
    )


def run_command(args: argparse.Namespace) -> int:
    args.classes |= (args.data / "points").is_dir() and not (args.data / "labels").is_dir()
    return _evaluate_classes(args) if args.classes else _evaluate_labels(args)


def _evaluate_classes(args: argparse.Namespace) -> int:
    from greenseg.evaluate.class_examples import (
        match_points_to_nuclei,
        read_class_pair,
        select_inner_nuclei,
    )
    from greenseg.evaluate.class_metrics import ClassScores
    from greenseg.evaluate.dataset import find_pairs

    if args.report:
        raise UsageError("--report shows outlines; to see classes, use run --export report")
    config = options.make_job_config(args)
    model = config.model
    pairs, errors = find_pairs(args.data, classes=True)
    class_scores = ClassScores(model.classes)
    image_count = 0
    for pair in pairs:
        try:
            for example in read_class_pair(pair, config):
                result = model.segment(example.pixels, options=example.options, classes=True)
                point_indices, nucleus_indices = match_points_to_nuclei(result, example.points)
                is_scored = select_inner_nuclei(example, result)
                is_scored[nucleus_indices] = True
                matches = point_indices, is_scored.cumsum()[nucleus_indices] - 1
                class_scores.add_image(
                    example.classes, result.measurements["class"][is_scored], matches
                )
            image_count += 1
        except INPUT_ERRORS as error:
            errors.append(format_error(error))
    for message in errors:
        log_message(message)
    if class_scores.unknown_class_counts:
        unknown_names = ", ".join(sorted(class_scores.unknown_class_counts))
        log_message(f"the model has no class {unknown_names}; such points are left out")
    if not class_scores.compared_count:
        raise ValueError(
            f"no nucleus lies at a point of {', '.join(model.classes)}; "
            f"check the class names and the coordinates in {args.data}"
        )
    scores = class_scores.compute_scores()
    if args.json:
        print(json.dumps({"images": image_count} | scores))
    else:
        for name, value in [*scores.pop("class_f1").items(), *scores.items()]:
            print(f"{value:.4f} ", escape_control_characters(name))
    return 1 if errors else 0


def _evaluate_labels(args: argparse.Namespace) -> int:
    from greenseg.evaluate.dataset import find_pairs, read_pair
    from greenseg.evaluate.evaluation import Evaluation, evaluate_example
    from greenseg.evaluate.metrics import compute_mean_scores, compute_scores
    from greenseg.evaluate.stacks import has_3d_labels, read_stack_pair

    pairs, errors = find_pairs(args.data, "test")
    if args.plane is None and pairs and has_3d_labels(pairs[0]):
        args.plane = "3d"
    config = options.make_job_config(args)
    model = config.model
    if args.report and config.stack_mode:
        raise UsageError("--report shows planes, but --plane is 3d; give --plane all")
    if args.report:
        prepare_directory(args.report.parent)
    for message in errors:
        log_message(message)
    scores_by_image = {}
    worst: list[Evaluation] = []
    for pair in pairs:
        error_path = None  # an error from reading already names its file
        evaluations = []
        try:
            if config.stack_mode:
                scores = [
                    compute_scores(
                        labels, model.segment_stack(planes, options=stack_options).labels
                    )
                    for planes, labels, stack_options in read_stack_pair(pair, config)
                ]
            else:
                examples = read_pair(pair, config)
                error_path = pair.image
                if not examples:
                    raise ValueError("the image has no annotated region, expected at least one")
                evaluations = [evaluate_example(model, example) for example in examples]
                scores = [evaluation.scores for evaluation in evaluations]
        except INPUT_ERRORS as error:
            log_message(format_error(error, error_path))
            continue
        scores_by_image[pair.image.name] = compute_mean_scores(scores)
        if args.report:
            worst += evaluations
            worst.sort(key=lambda evaluation: evaluation.scores[model.modality.primary_metric])
            del worst[_REPORTED_EXAMPLE_COUNT:]
    if not scores_by_image:
        return 1

    _print_scores(scores_by_image, args.json)
    if args.report:
        from greenseg.evaluate.report import render_report

        page = render_report(Path(config.model_name).name, model.modality, scores_by_image, worst)
        write_atomically({args.report: page})
        log_message(f"wrote {args.report}")
    return 1 if errors or len(scores_by_image) < len(pairs) else 0


def _print_scores(scores_by_image: dict[str, dict[str, float]], as_json: bool) -> None:
    from greenseg.evaluate.metrics import METRICS, compute_mean_scores

    image_count = len(scores_by_image)
    means = compute_mean_scores(list(scores_by_image.values()))
    if as_json:
        per_image = [{"input": name} | scores for name, scores in scores_by_image.items()]
        print(json.dumps({"images": image_count} | means | {"per_image": per_image}))
        return
    print(*(f"{metric:>6}" for metric in METRICS), " image")
    for name, scores in [*scores_by_image.items(), (f"mean of {image_count}", means)]:
        print(*(f"{scores[metric]:.4f}" for metric in METRICS), "", escape_control_characters(name))
