"""Show a model's card and the code path that this CPU runs, or time the model here."""

import argparse
import json
import time

import greenseg
from greenseg import _core
from greenseg.cli import options
from greenseg.cli.messages import escape_control_characters
from greenseg.threads import count_usable_cores

_MIN_BENCHMARK_RUN_COUNT = 3
_MIN_BENCHMARK_DURATION_S = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_argument(parser, "he")
    parser.add_argument("--benchmark", action="store_true", help="time it on a synthetic image")
    parser.add_argument("--json", action="store_true", help="print one line of JSON")


def run_command(args: argparse.Namespace) -> int:
    from importlib.metadata import version  # slow to import, and `run` does not need it

    model = greenseg.load(args.model)
    info = {
        "version": version("greenseg"),
        "board": _core.read_board_name().decode(errors="replace") or None,
        "code_path": _core.get_instruction_set(),
        "code_paths": _core.list_instruction_sets(),
        "shipped_models": greenseg.shipped_models(),
        "model": args.model,
        "model_bytes": model.file_bytes,
        "input": model.input,
        "pixel_size_range_um": model.pixel_size_range_um,
    }
    if args.benchmark:
        info |= _run_benchmark(model)
    if args.json:
        print(json.dumps(info | {"card": model.card}))
        return 0
    for name, value in [*model.card.items(), *info.items()]:
        if value is None:
            continue
        text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
        print(escape_control_characters(f"{name.replace('_', ' '):<24} {text}"))
    return 0


def _run_benchmark(model: greenseg.Model) -> dict[str, object]:
    """Returns the minimum time and the mean energy, on one thread and on all cores."""
    from greenseg.synthetic import draw_sample_image

    image = draw_sample_image(model.input)[0]
    results: dict[str, object] = {"benchmark_image": f"drawn, {image.shape[1]} x {image.shape[0]}"}
    for thread_count in sorted({1, min(count_usable_cores(), _core.MAX_THREADS)}):
        durations_s: list[float] = []
        energy_j = 0.0
        while (
            len(durations_s) < _MIN_BENCHMARK_RUN_COUNT
            or sum(durations_s) < _MIN_BENCHMARK_DURATION_S
        ):
            start_time = time.perf_counter()
            cost = model.segment(image, threads=thread_count).cost
            durations_s.append(time.perf_counter() - start_time)
            energy_j += cost["energy_j"]
        suffix = f"on_{thread_count}_{'threads' if thread_count > 1 else 'thread'}"
        results[f"ms_{suffix}"] = round(1000 * min(durations_s), 2)
        results[f"joules_{suffix}"] = round(energy_j / len(durations_s), 4)
    return results | {"energy_method": cost["energy_method"]}
