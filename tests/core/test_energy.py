"""Tests the energy sensor readers on mock Linux system files."""

import os
import subprocess

import pytest

import greenseg

PMIC_OUTPUT = """\
   3V3_SYS_A current(1)=0.25000000A
  VDD_CORE_A current(7)=4.00000000A
   3V3_SYS_V volt(9)=3.20000000V
  VDD_CORE_V volt(15)=0.80000000V
     EXT5V_V volt(24)=5.10000000V
"""


@pytest.fixture
def write_system_file(tmp_path, monkeypatch):
    monkeypatch.setenv("GREENSEG_SYSROOT", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")

    def write_file(name, text):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        return path

    return write_file


def make_rapl_counter(write_system_file, zone, name, readings):
    """Creates a RAPL counter as a named pipe, so each read returns the next of `readings`."""
    directory = f"sys/class/powercap/intel-rapl:{zone}"
    write_system_file(f"{directory}/max_energy_range_uj", "10000000\n")
    path = write_system_file(f"{directory}/name", name + "\n").with_name("energy_uj")
    os.mkfifo(path)

    recreate_pipe = "rm energy_uj; mkfifo energy_uj"
    script = "; ".join(f"{{ {recreate_pipe}; echo {value}; }} > energy_uj" for value in readings)
    subprocess.Popen(["timeout", "60", "sh", "-c", script], cwd=path.parent)


def measure_cost(tile, **options):
    return greenseg.load("he-fast").segment(tile, **options).cost


def test_rapl_sums_packages_across_counter_wraparound(write_system_file, tile):
    make_rapl_counter(write_system_file, 0, "package-0", [0, 9_900_000, 400_000])
    make_rapl_counter(write_system_file, 1, "psys", [])
    make_rapl_counter(write_system_file, 2, "package-1", [0, 1_000_000, 3_000_000])
    cost = measure_cost(tile)
    assert cost["energy_j"] == pytest.approx(2.5)
    assert cost["energy_method"].startswith("measured (RAPL")
    assert cost["carbon_g"] == pytest.approx(2.5 / 3.6e6 * 301)


@pytest.mark.parametrize("reading", ["", "77\n"])
def test_unreadable_or_constant_counter_falls_back_to_estimate(write_system_file, tile, reading):
    for name, text in (
        ("name", "package-0"),
        ("max_energy_range_uj", "100"),
        ("energy_uj", reading),
    ):
        write_system_file(f"sys/class/powercap/intel-rapl:0/{name}", text)
    assert measure_cost(tile)["energy_method"] == "estimated (CPU time at 10 W per core, assumed)"


def test_pi_5_rails_are_paired_by_name_and_reads_are_rate_limited(
    write_system_file, tile, tmp_path
):
    write_system_file("proc/device-tree/model", "Raspberry Pi 5 Model B Rev 1.0\0")
    powers_w = []
    for text in (PMIC_OUTPUT, PMIC_OUTPUT.replace("=4.0", "=40000.0")):
        write_system_file(
            "bin/vcgencmd", f"#!/bin/sh\necho >> {tmp_path}/calls\ncat <<E\n{text}E\n"
        )
        cost = measure_cost(tile, threads=1)
        assert cost["energy_method"] == "measured (PMIC, its rails only)"
        powers_w.append(
            cost["energy_j"] / sum(stage["seconds"] for stage in cost["stages"].values())
        )
    # The wattages are lower bounds, since time also passes between the stages.
    assert powers_w[0] >= 4.0 and powers_w[1] >= 32000.8 > powers_w[0]
    assert (tmp_path / "calls").read_text() == "\n\n"


@pytest.mark.parametrize(
    ("board", "core_watts"),
    [
        ("Raspberry Pi 4 Model B Rev 1.4", 1.25),
        ("Raspberry Pi Compute Module 4", 1.15),
        ("Raspberry Pi 5", 2.425),
    ],
)
def test_board_profile_is_used_without_sensor(write_system_file, tile, board, core_watts):
    write_system_file("proc/device-tree/model", board + "\0")
    write_system_file(
        "bin/vcgencmd", "#!/bin/sh\necho 'error=1 error_msg=\"Command not registered\"'"
    )
    cost = measure_cost(tile)
    assert cost["energy_j"] == pytest.approx(core_watts * cost["cpu_seconds"])
    assert cost["cpu_seconds"] > 0
    assert cost["energy_method"].startswith("estimated") and board[:14] in cost["energy_method"]


def test_core_watts_and_grid_intensity_are_configurable(write_system_file, tile):
    cost = measure_cost(tile, core_watts=3, grid_g_per_kwh=36)
    assert cost["energy_j"] == pytest.approx(3 * cost["cpu_seconds"])
    assert cost["carbon_g"] == pytest.approx(cost["energy_j"] * 1e-5)
    with pytest.raises(ValueError, match="intensity is -1"):
        measure_cost(tile, grid_g_per_kwh=-1)
