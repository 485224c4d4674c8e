"""Compares each stage's operation count with the number of instructions that it executes."""

import shutil
import subprocess
import sys
from pathlib import Path

import locket
import pytest

import greenseg
from greenseg.synthetic import draw_field, draw_scan, draw_tile

# These are the instructions per counted operation, with the scalar kernels and GCC 12 on x86-64.
# Loads and loop control raise a ratio, and auto-vectorized loops lower it. A count that is missing,
# or that no longer matches its loop, changes the ratio of its stage.
EXPECTED_RATIOS = {
    ("he-fast", "classes"): {
        "normalise": 1.5, "scale": 6.8, "resample": 1.1, "planes": 7.2, "trees": 6.1,
        "watershed": 1.9, "candidates": 6.1, "outlines": 5.4, "labels": 4.3, "measure": 5.9,
        "classes": 2.9,
    },
    ("nsgusl", "-"): {
        "normalise": 3.0, "resample": 1.2, "planes": 7.3, "trees": 5.2, "lcsb": 3.0,
        "regions": 7.8, "labels": 4.0, "measure": 4.2,
    },
    ("fluo", "stack"): {
        "normalise": 1.3, "scale": 2.8, "resample": 1.3, "planes": 7.3, "trees": 6.2,
        "watershed": 1.6, "candidates": 6.3, "outlines": 5.6, "labels": 4.0, "measure": 4.3,
        "linking": 4.2,
    },
    ("neuronalg", "-"): {
        "normalise": 5.6, "resample": 6.6, "planes": 8.2, "watershed": 1.7, "regions": 8.3,
        "agents": 0.9, "labels": 4.0, "measure": 3.7,
    },
    ("thyroid", "-"): {
        "normalise": 0.64, "resample": 2.5, "planes": 7.0, "trees": 5.5, "watershed": 1.2,
        "outlines": 5.8, "labels": 3.8, "measure": 4.2,
    },
}  # fmt: skip
TOLERANCE_FACTOR = 1.6  # This allows for other compilers.
MIN_INSTRUCTION_COUNT = 60_000  # Setup overhead dominates a shorter stage.


@pytest.mark.external
@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
@pytest.mark.parametrize(("name", "option"), EXPECTED_RATIOS)
def test_stage_operation_counts_are_proportional_to_executed_instructions(
    install_library, name, option, tmp_path
):
    build_directory = install_library("native").parent
    modality = greenseg.load(name).input
    cmake = Path(sys.executable).with_name("cmake")
    with locket.lock_file(build_directory.parent / "native.lock"):
        subprocess.run([cmake, "--build", build_directory, "-t", "stages"], check=True)
    draw_image = draw_tile if modality == "h&e" else draw_field
    image = draw_scan()[0] if modality == "ultrasound" else draw_image(130, 160, nuclei=12)[0]
    pixel_format = 2 if image.ndim == 3 else image.itemsize - 1
    model_file = Path(greenseg.__file__).parent / "models" / f"{name}.gsm"
    callgrind_command = [
        shutil.which("valgrind"),
        "--tool=callgrind",
        "--callgrind-out-file=counts",
    ]
    process = subprocess.run(
        [
            *callgrind_command,
            build_directory / "stages",
            model_file,
            *map(str, (pixel_format, *image.shape[1::-1])),
            option,
        ],
        input=image.tobytes(),
        cwd=tmp_path,
        env={"GREENSEG_ISA": "scalar"},
        capture_output=True,
        check=True,
    )
    ratios = {
        stage: int(instructions) / max(int(operations), 1)
        for stage, operations, instructions in map(str.split, process.stdout.decode().splitlines())
        if int(instructions) > MIN_INSTRUCTION_COUNT
    }
    assert ratios.keys() == EXPECTED_RATIOS[name, option].keys()
    for stage, ratio in ratios.items():
        assert (
            1 / TOLERANCE_FACTOR < ratio / EXPECTED_RATIOS[name, option][stage] < TOLERANCE_FACTOR
        ), (stage, ratios)
