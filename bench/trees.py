"""Times the tree stage alone beside tl2cgen, on the same boosters and the same pixels.

For each pass of the `he` recipe, a booster of that pass's shape is fitted to the first image's
feature maps and compiled both ways. No pixel is skipped.
Building tl2cgen's feature matrix is not
timed; the core reads the feature maps in place.
"""

import os
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import common
import numpy as np
import tl2cgen
import treelite
import xgboost

from greenseg import _core
from greenseg._core import LOGIT_SCALE
from greenseg.evaluate.dataset import Example
from greenseg.model_format import graph
from greenseg.model_format.codec import encode_model
from greenseg.model_format.leaves import compute_rounding_bound
from greenseg.model_format.operations import load_graph
from greenseg.train.boosting.compiler import compile_trees
from greenseg.train.data.targets import compute_pixel_targets, downsample_maps
from greenseg.train.features.feature_bank import RING_RADII
from greenseg.train.features.sampling import SampledPixels, extract_samples
from greenseg.train.recipes.he import HE
from greenseg.train.stages.cascade import PassConfig

INSTRUCTION_SETS = _core.list_instruction_sets()[:0:-1]


def measure_ns_per_pixel(example: Example, settings: PassConfig) -> list[float]:
    """Returns the time of tl2cgen, followed by that of each of the core's instruction sets."""
    side = min(example.labels.shape) // 4 * 4
    model = _core.Model(encode_model(HE.untrained_spec))
    calibration = _core.Calibration(pixel_nm=250)
    maps = _core.compute_input_maps(model, example.pixels[:side, :side], calibration)[0]
    targets = downsample_maps(
        compute_pixel_targets(example.labels[:side, :side]), 1 + settings.level
    )[: settings.head_count]
    stains = graph.make_inputs(len(maps))
    features = HE.make_bank(stains).levels[settings.level]
    pass_ = graph.Pass(settings.level)
    taps = features.import_into_pass(pass_).make_taps()
    border = max(RING_RADII)
    inner = (
        np.arange(targets[0].size).reshape(targets[0].shape)[border:-border, border:-border].ravel()
    )
    inner_targets = targets.reshape(settings.head_count, -1)[:, inner]
    table = extract_samples(
        stains, taps, [maps], [SampledPixels(inner, inner_targets, inner_targets)]
    )[0].features.T

    boosting = settings.boosting
    parameters = {
        "max_depth": boosting.max_depth,
        "multi_strategy": "multi_output_tree",
        "base_score": 0,
    }
    booster = xgboost.train(
        parameters, xgboost.DMatrix(table[::3], inner_targets.T[::3]), boosting.tree_count
    )
    imported = treelite.frontend.from_xgboost(booster)
    with tempfile.TemporaryDirectory() as directory:
        tl2cgen.export_lib(imported, "gcc", library := Path(directory) / "booster.so")
        predictor = tl2cgen.Predictor(library, nthread=1)
    predict = partial(predictor.predict, tl2cgen.DMatrix(np.ascontiguousarray(table, np.float32)))
    times = [common.measure_min_time_s(predict, 3) / len(table)]

    trees = compile_trees(imported, boosting.max_depth)
    zero = pass_.make_constant(0)
    forest = graph.Forest(pass_, trees, taps, [zero] * settings.head_count, graph.Gate(zero))
    program = load_graph(graph.Graph(stains, forest.heads))
    margins = np.array(program.run(maps)).reshape(settings.head_count, -1)[:, inner].T / LOGIT_SCALE
    if (
        np.abs(margins - predict().reshape(margins.shape)) > compute_rounding_bound(trees) + 1e-4
    ).any():
        raise AssertionError(
            "the core's margins differ from tl2cgen's by more than the rounding bound"
        )
    for isa in INSTRUCTION_SETS:
        with patch.dict(os.environ, GREENSEG_ISA=isa):
            runs = (program.run(maps) and program.tree_seconds for _ in range(5))
            times.append(min(runs) / targets[0].size)
    return [seconds * 1e9 for seconds in times]


def main() -> None:
    example = common.load_examples(common.make_parser(__doc__).parse_args().data)[0]
    times = sum(
        np.array(measure_ns_per_pixel(example, settings)) / 4 ** (1 + settings.level)
        for settings in HE.passes
    )
    rows = [
        [name, f"{ms:.1f}", f"{times[0] / ms:.0f}x"]
        for name, ms in zip(["tl2cgen", *INSTRUCTION_SETS], times, strict=True)
    ]
    common.print_table(["All passes' trees", "ms per megapixel", "Speed"], rows)


if __name__ == "__main__":
    main()
