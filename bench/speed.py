"""Times each model beside the baseline: by instruction set, stage, image size and thread count."""

import os
from functools import partial
from unittest.mock import patch

import common
import networks
import numpy as np
from common import Job, make_mosaic, make_segmentation_job, print_table
from numpy.typing import NDArray
from PIL import Image

import greenseg
from greenseg import _core


def make_crops(images: list[NDArray], side: int) -> list[NDArray]:
    return [
        image[offset : offset + side, offset : offset + side].copy()
        for image in images
        for offset in (0, side)
    ]


def bind_instruction_set(isa: str, job: Job) -> Job:
    return [patch.dict(os.environ, GREENSEG_ISA=isa)(call) for call in job[0]], job[1]


def main() -> None:
    args = common.make_h_and_e_parser(__doc__).parse_args()
    images = [example.pixels for example in common.load_examples(args.data)]
    models = {name: greenseg.load(name) for name in args.models}
    instruction_sets = _core.list_instruction_sets()[:0:-1]
    peers = networks.make_stardist_jobs()
    sizes = {f: [np.asarray(Image.fromarray(i).reduce(f)) for i in images] for f in (1, 2, 4)}

    jobs: dict[object, Job] = {**peers}
    for name, model in models.items():
        make_job = partial(make_segmentation_job, model, pixel_size_um=args.pixel_size)
        model_jobs: dict[object, Job] = {
            isa: bind_instruction_set(isa, make_job(images)) for isa in instruction_sets
        }
        for factor, reduced in sizes.items():
            model_jobs["given", factor] = make_job(reduced, pixel_size_um=factor * args.pixel_size)
            model_jobs["estimated", factor] = make_segmentation_job(model, reduced)
        model_jobs["small"] = make_job(make_crops(images, 256))
        model_jobs["large"] = make_job([make_mosaic(images, 4000)])
        model_jobs["two threads"] = make_job(images, threads=2)
        jobs |= {(name, key): job for key, job in model_jobs.items()}
    times = common.time_jobs_interleaved(jobs, 7)

    def get_times(key: object) -> NDArray:
        return np.array([times[name, key] for name in models])

    baseline_ms, half_size_ms, int8_ms = (times[name] for name in peers)
    print(
        f"Baseline: {baseline_ms:.0f} ms; at half size {half_size_ms:.0f} ms, "
        f"and in int8 {int8_ms:.0f} ms\n"
    )
    rows = [
        [
            isa,
            *(
                f"{ms:.1f} ms; {baseline_ms / ms:.1f}x; {int8_ms / ms:.1f}x"
                for ms in get_times(isa)
            ),
        ]
        for isa in instruction_sets
    ]
    print_table(["One thread: per megapixel; against the baseline; against int8", *models], rows)

    single_thread_ms = get_times(("given", 1))
    ratios = {
        f"Time with the scale estimated, at 1/{f} size": get_times(("estimated", f))
        / get_times(("given", f))
        for f in sizes
    } | {
        "Time per pixel at 256 x 256": get_times("small") / single_thread_ms,
        "Time per pixel at 4000 x 4000": get_times("large") / single_thread_ms,
        "Speed on two threads": single_thread_ms / get_times("two threads"),
    }
    rows = [[name, *(f"{ratio:.2f}x" for ratio in values)] for name, values in ratios.items()]
    print_table(["Against one thread with the pixel size given", *models], rows)

    pixels = sum(image.shape[0] * image.shape[1] for image in images)
    with patch.dict(os.environ, GREENSEG_ISA=common.ISA_128_BIT):
        costs = [
            [model.segment(image, args.pixel_size, threads=1).cost["stages"] for image in images]
            for model in models.values()
        ]

    def format_cell(runs: list[dict], stages: list[str]) -> str:
        entries = [run[stage] for run in runs for stage in stages]
        ms = sum(entry["seconds"] for entry in entries) * 1e9 / pixels
        return f"{ms:.1f} ms, {sum(e['integer_ops'] + e['flops'] for e in entries) / pixels:.0f}"

    groups = {stage: [stage] for stage in costs[0][0] if costs[0][0][stage]["bytes"]} | {
        "all": [*costs[0][0]]
    }
    rows = [
        [name, *(format_cell(runs, stages) for runs in costs)] for name, stages in groups.items()
    ]
    print_table([f"{common.ISA_128_BIT}: time per megapixel, operations per pixel", *models], rows)


if __name__ == "__main__":
    main()
