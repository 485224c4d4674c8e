"""A run never overwrites user files and never leaves stale exports."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import roifile
import tifffile
from PIL import Image, ImageOps

from greenseg.export.registry import get_suffixes
from greenseg.synthetic import draw_field

OUTPUT_DIRECTORY = Path("greenseg-out")
SUFFIXES = get_suffixes()
ALL_EXPORT_ARGUMENTS = ("--ring", 3, "--export", ",".join(SUFFIXES))


def list_output_names():
    return sorted(path.name for path in OUTPUT_DIRECTORY.glob("[!.]*"))


def read_csv_rows(name):
    return list(csv.DictReader((OUTPUT_DIRECTORY / name).read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize("suffix", SUFFIXES.values())
def test_modified_export_is_never_overwritten(run_command, tile_file, suffix):
    run_command("run", tile_file, *ALL_EXPORT_ARGUMENTS)
    content = bytearray((OUTPUT_DIRECTORY / f"tile{suffix}").read_bytes())
    content[len(content) // 2] ^= 1
    (OUTPUT_DIRECTORY / f"tile{suffix}").write_bytes(content)
    for _ in range(2):
        assert "are named tile-2" in run_command("run", tile_file, *ALL_EXPORT_ARGUMENTS)[2][0]
    assert (OUTPUT_DIRECTORY / f"tile{suffix}").read_bytes() == content
    assert len(list_output_names()) == 2 * len(SUFFIXES)


def test_stale_exports_are_removed_when_model_or_input_changes(run_command, tile, tile_file):
    run_command("run", tile_file, "--export", "geojson")
    run_command("run", tile_file, "--export", "csv")
    assert list_output_names() == ["tile.csv", "tile.geojson"]
    run_command("run", tile_file, "--export", "labels", "--model", "he-fast")
    assert list_output_names() == ["tile.labels.tif"]
    Image.fromarray(tile[:90]).save(tile_file)
    run_command("run", tile_file, "--export", "csv", "--model", "he-fast")
    assert list_output_names() == ["tile.csv"]


def test_summary_has_one_row_per_input_and_edited_summary_is_preserved(
    run_command, tile_file, tmp_path
):
    shutil.copy(tile_file, "other.png")
    Path("link").symlink_to(tmp_path)
    for input_path in (".", tmp_path, "link", f"../{tmp_path.name}"):
        assert run_command("run", input_path, "--export", "csv")[0] == 0
    assert [row["results"] for row in read_csv_rows("summary.csv")] == ["other", "tile"]
    edited = (OUTPUT_DIRECTORY / "summary.csv").read_bytes().replace(b"\r\n", b",grade\r\n")
    (OUTPUT_DIRECTORY / "summary.csv").write_bytes(edited)
    run_command("run", tile_file, "--export", "csv")
    assert (OUTPUT_DIRECTORY / "summary.csv").read_bytes() == edited
    assert len(read_csv_rows("summary-2.csv")) == 2


def test_concurrent_runs_preserve_all_results(run_command):
    for directory, nucleus_count in (("left", 3), ("right", 5)):
        Path(directory).mkdir()
        for index in range(25):
            tifffile.imwrite(f"{directory}/{index}.tif", draw_field(120, 160, nucleus_count)[0])
    argv = [Path(sys.executable).with_name("greenseg-edge"), "run", "--model", "fluo"]
    processes = [
        subprocess.Popen([*argv, directory, "--diameter", "24"]) for directory in ("left", "right")
    ]
    assert [process.wait() for process in processes] == [0, 0]
    rows = read_csv_rows("summary.csv")
    assert len({row["results"] for row in rows}) == 50 and len(list_output_names()) == 151
    for row in rows:
        assert len(read_csv_rows(row["results"] + ".csv")) == (3 if "left" in row["input"] else 5)


def test_plane_exports_record_z_and_t(run_command):
    stack = np.broadcast_to(draw_field(120, 160, 3)[0], (2, 3, 120, 160))
    tifffile.imwrite("a.tif", stack, imagej=True, metadata={"axes": "TZYX"})
    tifffile.imwrite("b.tif", stack[0], imagej=True, metadata={"axes": "TYX"})
    run_command("run", "a.tif", "--plane", 5, "--model", "fluo", *ALL_EXPORT_ARGUMENTS)
    assert {(row["t"], row["z"]) for row in read_csv_rows("a-plane5.csv")} == {("1", "2")}
    feature = json.loads((OUTPUT_DIRECTORY / "a-plane5.geojson").read_text())["features"][0]
    assert feature["geometry"]["plane"] == {"c": -1, "z": 2, "t": 1}
    roi = roifile.roiread(OUTPUT_DIRECTORY / "a-plane5.rois.zip")[0]
    assert (roi.t_position, roi.z_position) == (2, 3)
    with tifffile.TiffFile(OUTPUT_DIRECTORY / "a-plane5.labels.tif") as tiff:
        assert tiff.pages[0].description.endswith("t=1 z=2")
    run_command("run", "b.tif", "--plane", 2, "--model", "fluo", *ALL_EXPORT_ARGUMENTS)
    assert roifile.roiread(OUTPUT_DIRECTORY / "b-plane2.rois.zip")[0].position == 3


def test_overlay_keeps_exif_orientation_and_drops_other_tags(run_command, tile):
    tags = Image.Exif()
    tags.update({0x0112: 6, 0x013B: "Dr Doe"})
    Image.fromarray(tile).save("a.jpg", exif=tags, quality=95)
    assert run_command("run", "a.jpg")[0] == 0
    input_image, overlay = (
        np.asarray(ImageOps.exif_transpose(Image.open(path))).astype(int)
        for path in ("a.jpg", OUTPUT_DIRECTORY / "a.overlay.jpg")
    )
    assert overlay.shape == (260, 200, 3) and np.median(abs(overlay - input_image)) < 5
    assert b"Doe" not in (OUTPUT_DIRECTORY / "a.overlay.jpg").read_bytes()


def test_directory_run_reports_skipped_entries(run_command, tile_file):
    Path("day 2").mkdir()
    Path("scan.oib").touch()
    for _ in range(2):
        (line,) = run_command("run", ".", "--json")[2]
        assert line.endswith("other files: day 2/, scan.oib")
