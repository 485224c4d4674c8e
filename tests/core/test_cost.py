import numpy as np
import pytest

import greenseg
from greenseg.model_format import graph
from greenseg.model_format.codec import encode_model
from greenseg.model_format.decoders import MaskDecoder
from greenseg.model_format.graph import Forest, Gate, Graph, Pass, Tap, Trees, make_filter
from greenseg.model_format.model_spec import ModelSpec

COUNTER_NAMES = ("flops", "integer_ops", "bytes")
# Each limit is 10% above the count that was measured with that instruction set.
MAX_OPS_PER_PIXEL = {
    "scalar": {"he": 2_800, "he-fast": 1_285},
    "sse4": {"he": 4_060, "he-fast": 1_830},
    "avx2": {"he": 4_550, "he-fast": 1_985},
}
# The count rises with the vector width, so the other instruction sets get 1.2 times AVX2's limits.
UNMEASURED_MAX_OPS_PER_PIXEL = {"he": 5_460, "he-fast": 2_380}


def test_stage_counts_sum_to_totals_and_energy_matches_equations(he, tile):
    cost = he.segment(tile).cost
    for counter in COUNTER_NAMES:
        assert cost[counter] == sum(stage[counter] for stage in cost["stages"].values()) > 0
    assert {name for name, stage in cost["stages"].items() if not stage["integer_ops"]} == {
        "classes",
        "linking",
        "lcsb",
        "regions",
        "agents",
    }
    energy_j = 5e-10 * (cost["flops"] + cost["integer_ops"]) + 160e-12 * he.file_bytes
    assert cost["equation_8_j"] == pytest.approx(energy_j)
    assert cost["carbon_g"] == pytest.approx(cost["energy_j"] / 3.6e6 * 301)


def test_skipped_operations_are_not_counted(he, tile):
    tissue_stages, blank_stages = (
        he.segment(rgb, 0.25).cost["stages"] for rgb in (tile, np.full_like(tile, 240))
    )
    assert blank_stages["trees"]["integer_ops"] < 0.7 * tissue_stages["trees"]["integer_ops"]
    assert blank_stages["outlines"]["integer_ops"] == blank_stages["scale"]["integer_ops"] == 0


def test_simd_kernels_count_branches_not_taken(he, tile, monkeypatch):
    simd_cost = he.segment(tile, 0.25).cost["stages"]["trees"]
    monkeypatch.setenv("GREENSEG_ISA", "scalar")
    assert (
        simd_cost["integer_ops"]
        > 1.3 * he.segment(tile, 0.25).cost["stages"]["trees"]["integer_ops"]
    )


def test_operation_counts_are_deterministic_and_proportional_to_area(he, tile):
    images = (np.tile(tile, (n, n, 1)) for n in (4, 4, 8))
    first_ops, repeated_ops, larger_ops = (
        he.segment(rgb, 0.25, threads=1).cost["integer_ops"] for rgb in images
    )
    assert first_ops == repeated_ops
    assert larger_ops / first_ops == pytest.approx(4, rel=0.15)


def test_operation_counts_match_manual_calculation(instruction_set):
    inputs = graph.make_inputs(3)
    pass_ = Pass(0)
    stain = pass_.import_map(inputs[0])
    mixed = make_filter({Tap(stain): 1, Tap(pass_.import_map(inputs[1])): 2})
    trees = Trees(np.zeros((2, 3), int), np.zeros((2, 3), np.int8), np.ones((2, 4, 1)))
    forest = Forest(pass_, trees, [Tap(mixed)], [stain], Gate(stain))
    model = greenseg.Model(
        encode_model(ModelSpec(pixel_graph=Graph(inputs, forest.heads), decoder=MaskDecoder()))
    )
    stages = model.segment(np.full((8, 64, 3), 200, np.uint8), 0.5, threads=1).cost["stages"]
    if instruction_set == "scalar":
        # A filter takes two multiply-adds, a shift and two clamps.
        filter_ops = 2 * 2 + 3
        # Each tree level takes a compare, a doubling and an add; the leaf takes a multiply-add.
        tree_ops = 2 * 3 + 2
        # The gate takes two compares; the output takes rounding, a shift, the base and four clamps.
        overhead_ops = 2 + 7
    else:
        # A filter takes two multiply-adds, a shift and one saturating pack.
        filter_ops = 2 * 2 + 2
        # Level 0 takes a shuffle, a compare and two adds; level 1 also a select; the leaf takes 3.
        tree_ops = (1 + 3) + (1 + 1 + 3) + 3
        # The gate takes 3, widening the sum 2, and shifting, clamping, adding and selecting 7.
        overhead_ops = 3 + 2 + 7
    assert stages["planes"]["integer_ops"] == 8 * 64 * filter_ops
    assert stages["trees"]["integer_ops"] == 8 * 64 * (2 * tree_ops + overhead_ops)


@pytest.mark.parametrize("name", ["he", "he-fast"])
def test_operations_per_pixel_on_tissue_are_within_budget(name, real_tile, instruction_set):
    limits = MAX_OPS_PER_PIXEL.get(instruction_set, UNMEASURED_MAX_OPS_PER_PIXEL)
    # The count rises with the number of threads, whose default depends on the machine.
    cost = greenseg.load(name).segment(real_tile, 0.25, threads=1).cost
    pixel_count = real_tile.shape[0] * real_tile.shape[1]
    assert (cost["flops"] + cost["integer_ops"]) / pixel_count <= limits[name]
