"""Prints `nsgusl`'s results beside the tables of its paper, and its speed."""

from dataclasses import replace
from pathlib import Path

import common
import networks
import numpy as np
from common import print_table
from reference import ReferenceGraph

import greenseg
from greenseg import _core
from greenseg.evaluate.dataset import Example
from greenseg.model_format.codec import decode_model, encode_model
from greenseg.model_format.decoders import MaskDecoder, Postprocessing
from greenseg.model_format.graph import Graph
from greenseg.model_format.model_spec import ModelSpec
from greenseg.model_format.operations import load_graph
from greenseg.train.recipes.nsgusl import NSGUSL
from greenseg.train.stages.lcsb import fit_lcsb

METRICS = ("aji", "f1", "dice", "pq")
HEADER = ["AJI", "F1", "Dice", "PQ"]
TABLE_2 = [
    (375, 375, 137, 512),
    (552, 441, 168, 488),
    (648, 518, 247, 612),
    (768, 614, 394, 807),
    (535, 155, 205, 238),
]
DATA_SETS = {
    "data": ("3, MoNuSeg", (0.6060, 0.8849, 0.7948, 0.7727)),
    "cryonuseg": ("4, CryoNuSeg", (0.4500, 0.8129, 0.7538, 0.6177)),
    "cpm17": ("5, CPM-17", (0.5479, 0.8723, 0.8016, 0.6106)),
    "tnbc": ("6, TNBC", (0.4602, 0.7806, 0.6965, 0.7383)),
}
TABLE_8 = {
    0.4: (0.4950, 0.6996, 0.7760, 0.6200),
    0.3: (0.5320, 0.7602, 0.7885, 0.6852),
    0.2: (0.5550, 0.7319, 0.7932, 0.6541),
    0.1: (0.5840, 0.8587, 0.7942, 0.6841),
}
TABLE_9 = {
    (False, False): (0.5818, 0.8852, 0.8010, 0.7227),
    (False, True): (0.5994, 0.8911, 0.7929, 0.7978),
    (True, False): TABLE_8[0.1],
    (True, True): DATA_SETS["data"][1],
}
PATCH_PIXELS = 256**2


def compare_with_published(
    spec: ModelSpec, examples: list[Example], published: tuple[float, ...]
) -> list[str]:
    measured = common.score_model(greenseg.Model(encode_model(spec)), examples)
    return [
        f"{measured[name]:.3f} ({published_value:.3f})"
        for name, published_value in zip(METRICS, published, strict=True)
    ]


def ablate_model(spec: ModelSpec, lcsb: bool, post_processing: bool) -> ModelSpec:
    method = (
        spec.decoder
        if post_processing
        else replace(
            spec.decoder, smoothing=MaskDecoder().smoothing, postprocessing=Postprocessing()
        )
    )
    if lcsb:
        return replace(spec, decoder=method)
    return replace(
        spec,
        decoder=replace(method, lcsb=None),
        pixel_graph=Graph(spec.pixel_graph.inputs, spec.pixel_graph.outputs[:1]),
    )


def print_table_8(spec: ModelSpec, training: Path, test: list[Example]) -> None:
    """Fits a classifier for each range, on the shipped levels."""
    rng = np.random.default_rng(0)
    log_odds, mono = spec.pixel_graph.outputs
    patches = replace(NSGUSL, copy_count=1).prepare_patches(common.load_examples(training), rng)[0]
    rows = []
    for half_width, published in TABLE_8.items():
        lcsb = fit_lcsb(Graph([mono], [log_odds]), patches, NSGUSL.lcsb, 150_000, rng, half_width)[
            0
        ]
        variant = ablate_model(replace(spec, decoder=replace(spec.decoder, lcsb=lcsb)), True, False)
        rows.append(
            [
                f"({0.5 - half_width:.1f}, {0.5 + half_width:.1f})",
                *compare_with_published(variant, test, published),
            ]
        )
    print_table(["Table 8: unsure range", *HEADER], rows)


def print_table_10(spec: ModelSpec, test: list[Example]) -> None:
    """Prints the paper's rows for a certain and an uncertain pixel, and one for the mean pixel."""
    model, levels = (
        greenseg.Model(encode_model(ablate_model(spec, lcsb, True))) for lcsb in (True, False)
    )
    costs = [model.segment(example.pixels, threads=1).cost for example in test]
    total, lcsb = (
        sum(c["flops"] + c["integer_ops"] for c in counters)
        for counters in (costs, [c["stages"]["lcsb"] for c in costs])
    )
    raw = greenseg.Model(encode_model(ablate_model(spec, False, False)))
    uncertain_pixel_count = sum(
        np.count_nonzero(np.abs(raw.segment(e.pixels).probability - 0.5) < 0.1) for e in test
    )
    pixels = sum(example.labels.size for example in test)
    certain_pixel_ops = (total - lcsb) / pixels
    rows = []
    for name, row_model, operations, published in (
        ("A sure pixel", levels, certain_pixel_ops, (0.76, 17.26, 1.57, 4.73)),
        (
            "An unsure pixel",
            model,
            certain_pixel_ops + lcsb / uncertain_pixel_count,
            (0.8, 61.5, 5.6, 16.8),
        ),
        (
            f"The mean pixel; {uncertain_pixel_count / pixels:.1%} are unsure",
            model,
            total / pixels,
            ("none",) * 4,
        ),
    ):
        joules = _core.compute_equation_8_j(operations * PATCH_PIXELS, row_model.file_bytes)
        measured = (
            decode_model(row_model).count_parameters() / 1e6,
            operations / 1e3,
            joules / 0.36,
            _core.compute_carbon_g(joules) * 1e5,
        )
        rows.append([name, *(f"{a:.2f} ({b})" for a, b in zip(measured, published, strict=True))])
    print_table(
        ["Table 10", "M parameters", "K operations", "1e-7 kWh a patch", "1e-5 g CO2e"], rows
    )


def print_speed_table(model: greenseg.Model, spec: ModelSpec, test: list[Example]) -> None:
    rgb = np.ascontiguousarray(test[0].pixels[:256, :256])
    planes = _core.compute_input_maps(model.core, rgb, _core.Calibration(pixel_nm=250))[0]
    reference = ReferenceGraph(spec.pixel_graph)
    differences = np.abs(reference.run(planes) - load_graph(spec.pixel_graph).run(planes)[0])
    # The border is excluded because the two implementations pad differently.
    if (error := differences[64:-64, 64:-64].mean()) > 0.5:
        raise AssertionError(f"the reference map differs by {error:.2f}, expected at most 0.5")
    reference_ms = common.measure_min_time_s(lambda: reference.run(planes), 3) * 1e9 / PATCH_PIXELS
    measured = common.measure_ms_per_megapixel(model, [e.pixels for e in test], 2)
    baseline_ms = networks.measure_baseline_ms()
    rows = [
        ("nsgusl, all of it", measured),
        ("The baseline", baseline_ms),
        ("NumPy and tl2cgen, the four levels only", reference_ms),
    ]
    print_table(
        ["One thread", "ms per megapixel", "Against nsgusl"],
        [(n, f"{ms:.0f}", f"{ms / measured:.1f}x") for n, ms in rows],
    )


def main() -> None:
    parser = common.make_parser(__doc__)
    for name in ("tnbc", "cryonuseg", "cpm17"):
        parser.add_argument(f"--{name}", type=Path, metavar="DATA")
    parser.add_argument("--train", type=Path, metavar="DATA", help="for Table 8")
    args = parser.parse_args()
    model = greenseg.load("nsgusl")
    test = common.load_examples(args.data)
    spec = decode_model(model)

    print("The paper's figures are in brackets. Its F1 and PQ are not the standard ones.\n")
    counts = zip(model.card["features"].items(), TABLE_2, strict=True)
    rows = [
        [name, *(f"{a} ({b})" for a, b in zip(measured, published_value, strict=True))]
        for (name, measured), published_value in counts
    ]
    print_table(["Table 2: features", "Raw", "Selected", "LNT", "XGBoost"], rows)
    rows = [
        [
            table,
            *compare_with_published(
                spec, test if key == "data" else common.load_examples(directory), published
            ),
        ]
        for key, (table, published) in DATA_SETS.items()
        if (directory := getattr(args, key)) or key == "data"
    ]
    print_table(["Table", *HEADER], rows)
    print("Table 7 needs neural networks, and is not reproduced.\n")
    if args.train:
        print_table_8(spec, args.train, test)
    rows = [
        [
            ("LCSB" if lcsb else "Threshold") + (", post-processing" if post else ""),
            *compare_with_published(ablate_model(spec, lcsb, post), test, published),
        ]
        for (lcsb, post), published in TABLE_9.items()
    ]
    print_table(["Table 9", *HEADER], rows)
    print_table_10(spec, test)
    print_speed_table(model, spec, test)


if __name__ == "__main__":
    main()
