import csv
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

from greenseg.pipeline.file_grouping import group_files
from greenseg.synthetic import draw_cells, draw_field

GUID_TEMPLATE = "7A1B0C2D-0123-4567-89AB-CDEF0123456{}"
FLUO_ARGUMENTS = "--model", "fluo"


def read_csv_rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def group_file_names(names, pattern=None, stacked=False):
    return list(group_files({Path("p", name): Path() for name in names}, pattern, stacked))


@pytest.mark.parametrize(
    ("name_template", "channels", "plate_position"),
    [
        ("Exp 1_B07_s3_w{0}" + GUID_TEMPLATE.format("{0}") + ".tif", "12", {"field": 3}),
        ("Exp_B07_s3_w{}_t12.TIF", ["1DAPI", "2GFP"], {"field": 3, "time": 12}),
        ("r02c07f03p01-ch{}sk12fk1fl1.tiff", "12", {"field": 3, "time": 12, "z": 1}),
        ("MFGTMP_160101_B07f03d{}.TIF", "012", {"field": 3}),
        ("Assay_B07_T0012F003L01A0{0}Z01C0{0}.tif", "12", {"field": 3, "time": 12, "z": 1}),
        ("B - 07(fld 3 wv {}).tif", ["UV - DAPI", "Blue - FITC"], {"field": 3}),
        ("WellB7_f3_{}.png", ["GFP", "Hoechst"], {"field": 3}),
        ("B07-ch{}.tif", ["1", "10", "2"], {}),
    ],
)
def test_vendor_file_names_are_grouped_into_one_field(name_template, channels, plate_position):
    (field,) = group_file_names(name_template.format(channel) for channel in channels)
    assert len(field.files.channel_names) == len(channels)
    assert dict(field.plate_position[1:]) == {"well": "B07"} | plate_position


@pytest.mark.parametrize(
    "names",
    [
        ["mouse_d3.tif", "mouse_d7.tif"],
        ["diet_w2.tif", "diet_w4.tif"],
        ["cells_GFP.tif", "cells_RFP.tif"],
        ["M01.tif", "M02.tif"],
        ["a_w1.tif", "b_w2.tif"],
    ],
)
def test_names_that_only_resemble_plate_names_are_not_grouped(names):
    assert [
        (field.stem, field.files, field.plate_position) for field in group_file_names(names)
    ] == [(name[:-4], None, ()) for name in names]


def test_custom_pattern_defines_or_disables_grouping():
    names = [f"pos4.{stain}.2-11.png" for stain in ("marker", "dna")]
    pattern = r"pos(?P<field>\d)\.(?P<channel>\w+)\.(?P<row>\d+)-(?P<column>\d+)"
    (field,) = group_file_names(names, pattern)
    assert field.files.channel_names == ("dna", "marker")
    assert dict(field.plate_position[1:]) == {"well": "B11", "field": 4}
    assert len(group_file_names(["A01_w1.tif", "A01_w2.tif"], "none")) == 2


def write_field(directory, well, site, pixels):
    Path(directory).mkdir(parents=True, exist_ok=True)
    for channel, name in enumerate(["DAPI", "GFP", "p65"]):
        tifffile.imwrite(
            f"{directory}/x_{well}_s{site}_w{channel + 1}{name}.tif", pixels[..., channel]
        )


@pytest.mark.external
def test_plate_reports_positive_fractions_ratios_flags_and_map(run_command, load_in_browser):
    doses = {"A01": (0, 1.0), "A02": (0.5, 2.0), "B01": (1, 3.0)}
    directory = "in/<b>day 1"
    for seed, (well, (fraction, ratio)) in enumerate(doses.items()):
        for site in (1, 2):
            write_field(
                directory, well, site, draw_cells(256, 20, 2 * seed + site, fraction, ratio)[0]
            )
    normal_field = draw_cells(256, 20)[0]
    defective_fields = [
        draw_cells(256, 0)[0],
        ndimage.gaussian_filter(normal_field, (7, 7, 0)),
        normal_field.clip(0, 700),
        draw_cells(256, 1)[0],
    ]
    for site, pixels in enumerate(defective_fields, start=1):
        write_field(directory, "H12", site, pixels)
    argv = "--ring", 6, "--positive", "GFP>1200", "--export", "table,csv", "--json"
    status, lines, _ = run_command("run", "in", "--recursive", *FLUO_ARGUMENTS, *argv)
    records = [*map(json.loads, lines)]
    assert status == 0 and len({record["assumed_diameter_px"] for record in records}) == 1
    assert records[-1]["count"] == 1
    assert records[0]["outputs"]["csv"] == "greenseg-out/<b>day 1/x_A01_s1.csv"

    objects = read_csv_rows("greenseg-out/objects.csv")
    summary = read_csv_rows("greenseg-out/summary.csv")
    assert len(objects) == sum(record["count"] for record in records)
    for well, (fraction, ratio) in doses.items():
        well_rows = [row for row in objects if row["well"] == well]
        assert len(well_rows) == 40 and {row["field"] for row in well_rows} == {"1", "2"}
        assert np.median([float(row["ratio_p65"]) for row in well_rows]) == pytest.approx(
            ratio, rel=0.08
        )
        assert {float(row["positive_percent"]) for row in summary if row["well"] == well} == {
            100 * fraction
        }

    page = load_in_browser("greenseg-out/plate.html")
    counts, positives, flagged = page.tables
    assert "<b>day 1/x" in page.text and counts[1][:4] == ["A", "20", "20", ""] and len(counts) == 9
    assert positives[1][1:3] == ["0", "50"] and counts[8][12].endswith("!")
    assert [row[1] for row in flagged[1:]] == ["1", "2", "3"]
    assert all(
        flag in row[3]
        for flag, row in zip(["empty", "blurred", "saturated"], flagged[1:], strict=True)
    )


def test_missing_channel_fails_only_its_field(run_command):
    for well in ("A01", "A02"):
        write_field("in", well, 1, draw_cells(128, 4)[0])
    Path("in/x_A02_s1_w2GFP.tif").unlink()
    status, _, lines = run_command("run", "in", *FLUO_ARGUMENTS)
    assert status == 1 and "4 nuclei" in lines[1] and "no file for channel w2" in lines[2]


def test_ambiguous_nuclear_channel_is_reported_once_per_plate(run_command):
    Path("in").mkdir()
    for well in ("A01", "A02", "A03"):
        for channel in (1, 2):
            tifffile.imwrite(f"in/{well}_w{channel}.tif", draw_field(128, 128, 6, channel)[0])
    status, _, lines = run_command("run", "in", *FLUO_ARGUMENTS)
    assert status == 1 and sum("--channel" in line for line in lines) == 1
    assert run_command("run", "in", *FLUO_ARGUMENTS, "--channel", "w2")[0] == 0


def test_pseudocolored_channel_files_are_merged(run_command):
    pixels = (draw_cells(200, 10, positive_fraction=0.5)[0] // 10).astype(np.uint8)
    for name, channel, color in (("DAPI", 0, [0, 0, 1]), ("GFP", 1, [0, 1, 0])):
        Image.fromarray(pixels[..., [channel]] * np.uint8(color)).save(f"a_{name}.png")
    record = json.loads(
        run_command(
            "run", "a_GFP.png", "a_DAPI.png", *FLUO_ARGUMENTS, "--positive", "GFP>120", "--json"
        )[1][0]
    )
    assert (record["results"], record["channel_name"], record["positive_percent"]) == (
        "a",
        "DAPI",
        50,
    )


def test_object_table_preserves_rows_of_other_runs_and_user_edits(run_command):
    tifffile.imwrite("=a.tif", draw_field(128, 128, 3)[0])
    tifffile.imwrite("objects.tif", draw_cells(128, 5)[0], photometric="rgb")
    run_command("run", "=a.tif", *FLUO_ARGUMENTS, "--export", "table")
    for _ in range(2):
        run_command("run", "objects.tif", *FLUO_ARGUMENTS, "--channel", 0, "--export", "csv")
    table = read_csv_rows("greenseg-out/objects.csv")
    assert [row["input"] for row in table] == ["'=a.tif"] * 3 + ["objects.tif"] * 5
    assert table[0]["background_green"] == "" != table[-1]["background_green"]
    Path("greenseg-out/objects.csv").write_text("user content")
    run_command("run", "=a.tif", *FLUO_ARGUMENTS, "--export", "table")
    assert Path("greenseg-out/objects.csv").read_text() == "user content"
    assert read_csv_rows(max(Path("greenseg-out").glob("objects-*.csv"))) == table


def test_subdirectories_are_mirrored_once_and_outputs_are_not_read_as_inputs(run_command, tile):
    for directory in ("a", "a/b", "c", ".hidden"):
        Path(directory).mkdir()
        Image.fromarray(tile).save(f"{directory}/t.png")
    Path("a/b/loop").symlink_to(Path("a").absolute())
    for _ in range(2):
        assert run_command("run", ".", "--recursive", "--export", "overlay")[0] == 0
    assert [row["results"] for row in read_csv_rows("greenseg-out/summary.csv")] == [
        "a/t",
        "a/b/t",
        "c/t",
    ]
    assert len(list(Path("greenseg-out").rglob("*.jpg"))) == 3
