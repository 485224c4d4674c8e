"""Tests the library on emulated ARM CPUs."""

import subprocess

import numpy as np
import pytest

pytestmark = pytest.mark.external


def run_segment(command, model_file, image, size_um, isa, thread_count=2, run_count=1):
    pixel_format = 2 if image.ndim == 3 else image.itemsize - 1
    arguments = map(str, (pixel_format, *image.shape[1::-1], size_um, thread_count, run_count))
    return subprocess.run(
        [*command, model_file, *arguments],
        input=image.tobytes(),
        capture_output=True,
        check=True,
        env={"GREENSEG_ISA": isa},
    )


@pytest.mark.parametrize("target", ["aarch64", "armv7"])
@pytest.mark.parametrize(
    ("fixture_name", "size_um"), [("synthetic_image", 0.31), ("real_image", 0)]
)
def test_emulated_neon_matches_native_labels(
    get_segment_command, target, model, model_file, fixture_name, size_um, request
):
    pixels = request.getfixturevalue(fixture_name)
    process = run_segment(get_segment_command(target), model_file, pixels, size_um, "neon")
    expected = model.segment(pixels, size_um or None)
    assert expected.count > 0
    np.testing.assert_array_equal(np.frombuffer(process.stdout, "<u4"), expected.labels.ravel())
