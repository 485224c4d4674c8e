import csv
import json
import resource
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from greenseg import _core
from greenseg.io.image_file import read_image


def list_output_names(directory="greenseg-out"):
    return sorted(path.name for path in Path(directory).glob("[!.]*"))


def read_csv_rows(stem="tile"):
    return list(csv.DictReader(Path(f"greenseg-out/{stem}.csv").read_text().splitlines()))


def test_default_run_writes_three_consistent_files(run_command, he, tile, tile_file):
    status, stdout, (line,) = run_command("run", tile_file)
    result = he.segment(tile)
    assert (status, stdout) == (0, [])
    assert f"{result.count} nuclei" in line and "(estimate)" in line and " J " in line
    assert list_output_names() == ["tile.csv", "tile.labels.tif", "tile.overlay.jpg"]
    np.testing.assert_array_equal(Image.open("greenseg-out/tile.labels.tif"), result.labels)
    assert read_image(Path("greenseg-out/tile.labels.tif")).header.pixel_size_um is None
    assert [int(row["area_px"]) for row in read_csv_rows()] == np.bincount(result.labels.ravel())[
        1:
    ].tolist()
    assert {row["area_um2"] for row in read_csv_rows()} == {""}
    overlay = np.asarray(Image.open("greenseg-out/tile.overlay.jpg")).astype(int)
    outline_mask = overlay[..., 1] - overlay[..., 0] > 150
    assert set(result.labels[outline_mask]) == set(range(1, result.count + 1))


def test_json_record_reports_explicit_pixel_size(run_command, tile_file):
    status, (line,), stderr = run_command(
        "run", tile_file, "--json", "--pixel-size", 0.25, "--threads", 2
    )
    record = json.loads(line)
    assert (status, stderr) == (0, [])
    assert (record["pixel_size_um"], record["pixel_size_source"]) == (0.25, "flag")
    assert record["input"] == str(tile_file) and record["count"] == len(read_csv_rows())
    assert {"flops", "integer_ops", "bytes", "energy_j", "energy_method", "carbon_g"} < set(
        record["cost"]
    )
    assert float(read_csv_rows()[0]["area_um2"]) == int(read_csv_rows()[0]["area_px"]) / 16
    assert read_image(Path(record["outputs"]["labels"])).header.pixel_size_um == (0.25, 0.25)


def test_pixel_size_source_is_reported(run_command, tile, tile_file):
    tifffile.imwrite("sized.tif", tile, resolution=(40000, 40000), resolutionunit="CENTIMETER")
    lines = run_command("run", "sized.tif", tile_file, "--json", "--diameter", 20)[1]
    actual = [
        (record["pixel_size_um"], record["pixel_size_source"]) for record in map(json.loads, lines)
    ]
    assert actual == [(0.25, "metadata"), (None, "diameter")]


def test_blank_tile_succeeds_with_empty_outputs(run_command):
    Image.new("RGB", (50, 40), "white").save("blank.jpg")
    assert run_command("run", "blank.jpg")[0] == 0
    assert len(list_output_names()) == 3 and read_csv_rows("blank") == []


def test_directory_run_skips_hidden_files_and_previous_outputs(run_command, tile_file):
    shutil.copy(tile_file, "Bïopsy 1.2.PNG")
    for name in ("._tile.png", "notes.txt"):
        Path(name).write_text("not an image")
    for _ in range(2):
        status, stdout, _ = run_command("run", ".", tile_file, "--out", ".", "--json")
        assert (status, len(stdout)) == (0, 2)
    assert sorted(map(str, Path().glob("*.csv"))) == ["Bïopsy 1.2.csv", "summary.csv", "tile.csv"]


@pytest.mark.parametrize("single_run", [True, False])
def test_inputs_with_same_stem_get_separate_outputs(run_command, tile, tile_file, single_run):
    Path("other").mkdir()
    Image.fromarray(tile[:100]).save("other/tile.tif")
    for _ in range(2):
        for inputs in [[tile_file, "other"]] if single_run else [[tile_file], ["other"]]:
            assert run_command("run", *inputs)[0] == 0
    assert len(list_output_names()) == (7 if single_run else 6)
    heights = [Image.open(f"greenseg-out/{stem}.labels.tif").height for stem in ("tile", "tile-2")]
    assert heights == [200, 100]


def test_two_symlinks_to_one_image_are_separate_inputs(run_command, tile_file):
    for name in ("a.png", "b.png"):
        Path(name).symlink_to(tile_file)
    assert run_command("run", "a.png", "b.png", "--export", "csv")[0] == 0
    assert list_output_names() == ["a.csv", "b.csv", "summary.csv"]


def test_existing_user_file_is_not_overwritten(run_command, tile_file):
    Path("tile.csv").write_text("patient,grade\n")
    assert run_command("run", tile_file, "--out", ".")[0] == 0
    assert Path("tile.csv").read_text() == "patient,grade\n" and Path("tile-2.csv").exists()


@pytest.mark.parametrize(
    ("name", "size_bytes", "message"),
    [
        ("missing.png", None, "No such file"),
        ("empty.png", 0, "empty"),
        ("line\nbreak.png", 0, "empty"),
        ("text.png", 1, "not a PNG"),
        *(
            (f"cut.{extension}", size, "truncated")
            for extension in ("png", "jpg", "tif", "bmp")
            for size in (12, 4000)
        ),
    ],
)
def test_invalid_input_prints_one_error_line_and_batch_continues(
    run_command, tile, tile_file, name, size_bytes, message
):
    if size_bytes is not None:
        Image.fromarray(tile).save(name)
        Path(name).write_bytes(Path(name).read_bytes()[:size_bytes])
    status, stdout, (line,) = run_command("run", name, tile_file, "--json", "--export", "csv")
    assert (status, len(stdout), list_output_names()) == (1, 1, ["summary.csv", "tile.csv"])
    assert line.startswith(name.replace("\n", "\\n") + ": ") and message in line


@pytest.mark.parametrize(
    ("argv", "expected_status", "message"),
    [
        (["--pixel-size", "0"], 2, "pixel size is 0"),
        (["--pixel-size", "0,25"], 2, "--pixel-size"),
        (["--diameter", "-3"], 2, "diameter is -3"),
        (["--threads", "0"], 2, "--threads"),
        (["--export", "pdf"], 2, "expected labels, overlay, csv"),
        (["--model", "nothing"], 1, "nor a shipped model"),
        (["--model", "tile.png"], 1, "tile.png: not a greenseg model"),
        (["--model", "."], 1, "Is a directory"),
        (["--out", "tile.png"], 1, "it is a file"),
        (["--out", "tile.png/below"], 1, "cannot write to this directory"),
    ],
)
def test_invalid_option_prints_one_error_line_and_writes_nothing(
    run_command, tile_file, argv, expected_status, message
):
    status, stdout, (line,) = run_command("run", tile_file, *argv)
    assert (status, stdout) == (expected_status, []) and message in line
    assert list_output_names(".") == ["tile.png"]


def run_process(code, directory, **options):
    command = [sys.executable, "-c", f"import sys; from greenseg.cli.main import edge_main; {code}"]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, **options)


def test_failed_write_leaves_no_partial_file(tile_file):
    process = run_process(
        "sys.exit(edge_main(['run', 'tile.png']))",
        tile_file.parent,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
    )
    assert process.returncode == 1
    assert process.stderr == "tile.png: greenseg-out/tile.overlay.jpg: File too large\n"
    assert list((tile_file.parent / "greenseg-out").iterdir()) == []


def test_process_that_fails_immediately_prints_one_error_line(tmp_path):
    process = run_process("sys.exit(edge_main(['run', 'absent.png']))", tmp_path)
    assert process.returncode == 1 and len(process.stderr.splitlines()) == 1


def test_running_imports_nothing_from_the_train_extra(tile_file):
    process = run_process("edge_main(['run', 'tile.png']); print(*sys.modules)", tile_file.parent)
    loaded_modules = set(process.stdout.split())
    assert "greenseg._core" in loaded_modules
    assert not loaded_modules & {"xgboost", "scipy", "skimage", "cv2", "treelite", "tqdm"}


def test_benchmark_reports_time_and_energy(run_command):
    info = json.loads(run_command("info", "--benchmark", "--json", "--model", "thyroid")[1][0])
    assert info["ms_on_1_thread"] > 0
    assert info["joules_on_1_thread"] > 0
    assert info["energy_method"]


def test_info_reports_model_and_instruction_set(run_command, instruction_set):
    status, stdout, _ = run_command("info")
    assert status == 0 and ["code", "path", instruction_set] in [line.split() for line in stdout]
    info = json.loads(run_command("info", "--json")[1][0])
    assert (
        info["code_paths"] == _core.list_instruction_sets()
        and "Kumar" in info["card"]["data_credit"]
    )


def test_version_is_printed(tmp_path):
    process = run_process("edge_main(['--version'])", tmp_path)
    assert (process.returncode, process.stdout) == (0, f"greenseg-edge {version('greenseg')}\n")
