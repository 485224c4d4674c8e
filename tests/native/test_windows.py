"""Compares the Windows wheel and DLL, run under Wine, with the native build."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

ROOT = Path(__file__).parents[2]
BUILD_VARIABLE = os.environ.get("GREENSEG_WINDOWS_BUILD", "")
BUILD_DIRECTORY = Path(BUILD_VARIABLE).absolute()
pytestmark = [
    pytest.mark.external,
    pytest.mark.skipif(
        not BUILD_VARIABLE, reason="needs GREENSEG_WINDOWS_BUILD; see docs/systems.md"
    ),
]


@pytest.fixture
def run_windows_python(tmp_path):
    def run_python(*arguments):
        command = [BUILD_DIRECTORY / "python", *arguments]
        process = subprocess.run(command, cwd=tmp_path, input=b"", capture_output=True)
        assert process.returncode == 0, process.stderr
        return process.stdout.decode().splitlines()

    return run_python


MAIN_SCRIPT = "import sys; from greenseg.cli.main import edge_main; sys.exit(edge_main())"


def test_image_with_non_ascii_name_and_slide_match_native_results(
    run_windows_python, run_command, tile, tissue, write_slide, tmp_path
):
    (tmp_path / "prøve").mkdir()
    Image.fromarray(tile).save(tmp_path / "prøve/细胞核 [1].png")
    write_slide(tmp_path / "slide.tif", tissue, [4], compression="lzw")
    arguments = ["--json", "--export", "labels,csv,geojson,overlay,report", "--classes", "--out"]
    actual = run_windows_python(
        "-c", MAIN_SCRIPT, "run", "prøve\\*[1].png", "slide.tif", *arguments, "ø"
    )
    expected = run_command("run", "prøve", "slide.tif", *arguments, "linux")[1]
    assert len(actual) == len(expected) == 2
    for windows_record, native_record in zip(
        map(json.loads, actual), map(json.loads, expected), strict=True
    ):
        windows_paths, native_paths = (
            {name: Path(path.replace("\\", "/")) for name, path in record["outputs"].items()}
            for record in (windows_record, native_record)
        )
        assert windows_record["count"] == native_record["count"] > 0
        np.testing.assert_array_equal(
            *(tifffile.imread(paths["labels"]) for paths in (windows_paths, native_paths))
        )
        assert windows_paths["csv"].read_bytes() == native_paths["csv"].read_bytes()


def test_every_instruction_set_and_method_matches_native_labels(run_windows_python):
    script = """
import ctypes, os, sys, zlib, greenseg
from greenseg import _core, synthetic
for isa in _core.list_instruction_sets()[1:]:
    os.environ["GREENSEG_ISA"] = isa
    if sys.platform == "win32":  # A cross-built wheel and Python use different C runtimes.
        ctypes.cdll.msvcrt._putenv(f"GREENSEG_ISA={isa}".encode())
    for name in ("he", "nsgusl", "fluo", "neuronalg"):
        draw = synthetic.draw_tile if name in ("he", "nsgusl") else synthetic.draw_field
        pixels = draw(200, 260, nuclei=20)[0]
        labels = greenseg.load(name).segment(pixels, threads=2).labels
        print(_core.get_instruction_set(), zlib.crc32(labels))
"""
    expected = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert expected and run_windows_python("-c", script) == expected


def test_export_that_is_open_in_another_program_is_not_replaced(
    run_windows_python, tile_file, tmp_path
):
    script = """
from greenseg.cli.main import edge_main
assert edge_main(["run", "tile.png"]) == edge_main(["run", "tile.png"]) == 0
with open("greenseg-out/tile.csv"):
    assert edge_main(["run", "tile.png"]) == 0
"""
    run_windows_python("-c", script)
    assert {p.name for p in tmp_path.glob("greenseg-out/*.csv")} == {"tile.csv", "tile-2.csv"}


def test_msvc_abi_client_matches_native_labels(he, tile, tmp_path):
    native = BUILD_DIRECTORY / "native"
    (tmp_path / "kernel32.def").write_text(
        "LIBRARY kernel32.dll\nEXPORTS\nCreateFileA\nReadFile\nWriteFile\nExitProcess\n"
    )
    (tmp_path / "rgb.raw").write_bytes(tile.tobytes())
    he.save(tmp_path / "核.gsm")
    shutil.copy(native / "greenseg.dll", tmp_path)
    source = ROOT / "tests/native/windows_client.c"
    include = f"-I{ROOT}/csrc/include"
    link_flags = ["/entry:start", "/subsystem:console", "/nodefaultlib", "/opt:ref", "kernel32.lib"]
    for arguments in (
        ["llvm-dlltool", "-m", "i386:x86-64", "-d", "kernel32.def", "-l", "kernel32.lib"],
        ["clang", "--target=x86_64-pc-windows-msvc", "-ffreestanding", include, "-c", source],
        ["lld-link", "windows_client.o", native / "greenseg.lib", *link_flags],
        [BUILD_DIRECTORY / "wine", "windows_client.exe"],
    ):
        subprocess.run(arguments, cwd=tmp_path, check=True)
    labels = np.fromfile(tmp_path / "labels.raw", "<u4").reshape(tile.shape[:2])
    assert labels.any()
    np.testing.assert_array_equal(labels, he.segment(tile).labels)
