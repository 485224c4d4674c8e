"""Compares each shipped model with its peers, like Table 10 of the NS-GUSL paper: `pytest bench/`.

Operations are counted by one convention, greenseg's with 128-bit vectors, and converted to energy
with the core's constants. Times are for the fastest instruction set. The images are the first of
each test set under GREENSEG_DATA, or else synthetic. The peers get a 1000 x 1000 H&E tile.
"""

import os
from functools import partial
from pathlib import Path

import common
import networks
import pytest
from baselines import segment_with_watershed

import greenseg
from greenseg import _core
from greenseg.model_format.codec import decode_model

PEERS = {
    "StarDist": networks.build_stardist,
    "InstanSeg": networks.build_instanseg,
    "U-Net": networks.build_unet,
}
SIDE = 1000


def load_first_image(name):
    directory = os.environ.get("GREENSEG_DATA")
    return common.load_examples(
        directory and Path(directory) / common.TEST_SETS[greenseg.load(name).input], name
    )[0].pixels


@pytest.fixture(scope="session")
def core_watts():
    """Returns the power of one busy CPU core: measured, or from the board's profile."""
    cost = greenseg.load("nsgusl").segment(load_first_image("he"), threads=1).cost
    return cost["energy_j"] / cost["cpu_seconds"]


@pytest.fixture
def record_benchmark(benchmark, comparison_table, core_watts):
    def run_and_record(name, call, pixels, operations=None, parameters=0, model_bytes=0):
        result = benchmark.pedantic(call, rounds=4, warmup_rounds=1)
        joules = operations and _core.compute_equation_8_j(operations, model_bytes)
        comparison_table[name] = benchmark.extra_info
        benchmark.extra_info.update(
            ms=1000 * benchmark.stats["min"],
            operations_per_pixel=operations and operations / pixels,
            parameters=parameters,
            model_kb=model_bytes / 1000,
            equation_8_j=joules,
            equation_8_carbon_mg=joules and 1000 * _core.compute_carbon_g(joules),
            cpu_j=core_watts * benchmark.stats["min"],
        )
        return result

    return run_and_record


@pytest.mark.parametrize("name", greenseg.shipped_models())
def test_shipped_model_detects_objects(record_benchmark, name, monkeypatch):
    model = greenseg.load(name)
    image = load_first_image(name)
    call = partial(model.segment, image, threads=1)
    with monkeypatch.context() as patch:
        patch.setenv("GREENSEG_ISA", common.ISA_128_BIT)
        cost = call().cost
    height, width = image.shape[:2]
    size = decode_model(model).count_parameters(), model.file_bytes
    assert record_benchmark(
        f"{name}, {width} x {height}",
        call,
        height * width,
        cost["flops"] + cost["integer_ops"],
        *size,
    ).count


@pytest.mark.parametrize("name", PEERS)
def test_network_output_is_not_constant(record_benchmark, name):
    graph = PEERS[name](SIDE)
    count = networks.count_parameters(graph)
    maps = record_benchmark(
        f"{name}'s network",
        networks.make_runner(graph),
        SIDE**2,
        networks.count_operations(graph),
        count,
        4 * count,
    )
    assert maps[0].std() > 0


def test_scikit_image_watershed_detects_nuclei(record_benchmark):
    image = load_first_image("he")
    assert (
        record_benchmark(
            "scikit-image watershed", partial(segment_with_watershed, image), image[..., 0].size
        ).max()
        > 10
    )
