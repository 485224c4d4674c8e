import json

import numpy as np
import pytest

from greenseg.synthetic import draw_field


@pytest.fixture(scope="session")
def field_images():
    """Six fluorescence fields of view, with 4 to 9 nuclei."""
    return np.array([draw_field(160, 200, 4 + seed, seed=seed)[0] for seed in range(6)])


@pytest.fixture
def segment_files(run_command):
    """Runs the command, and returns the values of `keys` in each record, or stderr on failure."""

    def run_and_parse(*argv, keys=("count",), model="fluo"):
        status, stdout_lines, stderr_lines = run_command("run", "--model", model, "--json", *argv)
        rows = [tuple(json.loads(line)[key] for key in keys) for line in stdout_lines]
        return "\n".join(stderr_lines) if status else [row if keys[1:] else row[0] for row in rows]

    return run_and_parse
