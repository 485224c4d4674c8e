"""Tests that later runs can extend an output directory that release 0.2.0 wrote.

The files in output-format-1/ never change. The release wrote output/ with the arguments in
runs.json, in a working directory where models/ held the frozen models of format-2/.
"""

import csv
import json
import os
import shutil
import zlib
from pathlib import Path

import pytest
import tifffile

from greenseg.cli.main import main

FROZEN_DIRECTORY = Path(__file__).with_name("output-format-1")
RECORD = json.loads((FROZEN_DIRECTORY / "runs.json").read_text())
RUNS = RECORD["runs"]
OUTPUT_DIRECTORY = Path("output")
SHARED_FILE_NAMES = {"summary.csv", "objects.csv", "plate.html"}


def compute_input_id(path):
    """Returns the id of an input in format 1: the CRCs of its resolved path and of its reverse."""
    encoded_path = os.fsencode(os.path.normcase(Path(path).resolve()))
    return f"{zlib.crc32(encoded_path):08x}{zlib.crc32(encoded_path[::-1]):08x}"


def compute_region_fingerprint():
    """Returns the options fingerprint of the region run, which hashes the absolute region path."""
    region_path = Path("inputs/region.geojson").absolute()
    options = (0.25, None, None, None, False, False, None, region_path, None, None, None)
    model_checksum = zlib.crc32(Path("models/classes-local-stains-outlines.gsm").read_bytes())
    return f"{zlib.crc32(ascii(options).encode(), model_checksum):08x}"


@pytest.fixture(autouse=True)
def working_copy(tmp_path, monkeypatch):
    """Copies the frozen directory, and restores its mtimes and path hashes for the new location."""
    shutil.copytree(FROZEN_DIRECTORY, tmp_path, dirs_exist_ok=True)
    shutil.copytree(FROZEN_DIRECTORY.with_name("format-2"), tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    for path in Path("inputs").rglob("*.*"):
        os.utime(path, ns=(RECORD["mtime_ns"], RECORD["mtime_ns"]))
    manifest_directory = OUTPUT_DIRECTORY / ".greenseg"
    for input_path, frozen_id in RECORD["input_ids"].items():
        input_id = compute_input_id(input_path)
        for path in manifest_directory.glob("*.json"):
            path.write_bytes(path.read_bytes().replace(frozen_id.encode(), input_id.encode()))
        for path in list(manifest_directory.rglob(f"{frozen_id}.*")):
            path.rename(path.with_stem(input_id))
    manifest_path = manifest_directory / "annotated.json"
    manifest = json.loads(manifest_path.read_text())
    file_state_hash = manifest["made_from"].split("-")[0]
    manifest["made_from"] = f"{file_state_hash}-{compute_region_fingerprint()}"
    manifest_path.write_text(json.dumps(manifest))


def segment_inputs(arguments, exports):
    assert main(["run", *arguments, "--export", exports, "--out", str(OUTPUT_DIRECTORY)]) == 0


def read_exports():
    return {path.name: path.read_bytes() for path in OUTPUT_DIRECTORY.iterdir() if path.is_file()}


def read_rows(file_name):
    """Returns the rows without their empty cells, since a later run may add columns."""
    with (OUTPUT_DIRECTORY / file_name).open(encoding="utf-8-sig", newline="") as file:
        return [{key: cell for key, cell in row.items() if cell} for row in csv.DictReader(file)]


def select_other_rows(rows, input_path):
    return [row for row in rows if not Path(row["input"]).is_relative_to(input_path)]


def test_new_input_preserves_rows_and_files_of_other_inputs():
    frozen_exports = read_exports()
    frozen_rows = {name: read_rows(name) for name in ("summary.csv", "objects.csv")}
    shutil.copy("inputs/image.png", "inputs/new.png")

    segment_inputs(["inputs/new.png", *RUNS["image"]["arguments"][1:]], "labels,table")

    exports = read_exports()
    assert exports.keys() == frozen_exports.keys() | {"new.labels.tif"}
    for name in frozen_exports.keys() - SHARED_FILE_NAMES:
        assert exports[name] == frozen_exports[name], name
    for name, expected_rows in frozen_rows.items():
        rows = read_rows(name)
        assert len(rows) > len(expected_rows) > 0
        assert select_other_rows(rows, "inputs/new.png") == expected_rows


@pytest.mark.parametrize("run_name", RUNS)
def test_rerun_with_fewer_exports_replaces_its_files_and_keeps_other_exports(run_name):
    arguments = RUNS[run_name]["arguments"]
    label_paths = [OUTPUT_DIRECTORY / f"{stem}.labels.tif" for stem in RUNS[run_name]["stems"]]
    frozen_exports = read_exports()
    frozen_rows = {name: read_rows(name) for name in ("summary.csv", "objects.csv")}
    for path in label_paths:
        os.utime(path, ns=(RECORD["mtime_ns"], RECORD["mtime_ns"]))

    segment_inputs(arguments, "labels,table")

    # A changed input id would add files named STEM-2, and a changed fingerprint would delete the
    # exports that the rerun does not write.
    exports = read_exports()
    assert exports.keys() == frozen_exports.keys()
    for path in label_paths:
        assert path.stat().st_mtime_ns > RECORD["mtime_ns"]
        assert tifffile.imread(path).any()
    for name in frozen_exports.keys() - SHARED_FILE_NAMES - {path.name for path in label_paths}:
        assert exports[name] == frozen_exports[name], name
    for name, expected_rows in frozen_rows.items():
        rows = read_rows(name)
        assert [row["input"] for row in rows] == [row["input"] for row in expected_rows]
        assert select_other_rows(rows, arguments[0]) == select_other_rows(
            expected_rows, arguments[0]
        )


def test_rerun_with_different_option_deletes_stale_exports():
    segment_inputs([*RUNS["image"]["arguments"], "--pixel-size", "0.3"], "labels")
    assert [name for name in read_exports() if name.startswith("image")] == ["image.labels.tif"]
