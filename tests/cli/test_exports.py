import csv
import io
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import roifile
import shapely
from PIL import Image
from skimage.measure import label

from greenseg.export.metadata import ExportMetadata
from greenseg.export.registry import EXPORTERS
from greenseg.io.annotations import read_annotations
from greenseg.outlines import Outlines

OUTPUT_DIRECTORY = Path("greenseg-out")
OBJECT_EXPORTS = "labels,overlay,csv,geojson,imagej"


def read_csv_rows(path):
    return list(csv.DictReader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="")))


@pytest.mark.parametrize(
    "fixture_name", ["synthetic_image", pytest.param("real_image", marks=pytest.mark.slow)]
)
def test_object_ids_are_consistent_across_exports(
    run_command, model, model_file, fixture_name, request
):
    Image.fromarray(request.getfixturevalue(fixture_name)).save("a.png")
    for _ in range(2):  # The second run overwrites the outputs of the first.
        assert (
            run_command("run", "a.png", "--model", model_file, "--export", OBJECT_EXPORTS)[0] == 0
        )
    assert len(list(OUTPUT_DIRECTORY.glob("[!.]*"))) == 5
    labels = np.asarray(Image.open(OUTPUT_DIRECTORY / "a.labels.tif"))
    areas = np.bincount(labels.ravel())[1:].tolist()
    assert [int(row["area_px"]) for row in read_csv_rows(OUTPUT_DIRECTORY / "a.csv")] == areas != []

    features = json.loads((OUTPUT_DIRECTORY / "a.geojson").read_text())["features"]
    for object_id, (feature, area) in enumerate(zip(features, areas, strict=True), start=1):
        polygon = shapely.from_geojson(json.dumps(feature["geometry"]))
        properties = feature["properties"]
        assert polygon.is_valid and polygon.area == area == properties["measurements"]["area_px"]
        assert properties["objectType"] == "detection"
        assert properties["measurements"]["id"] == object_id
        assert polygon.centroid.x == pytest.approx(properties["measurements"]["x_px"], abs=1e-3)
    rois = roifile.roiread(OUTPUT_DIRECTORY / "a.rois.zip")
    assert [roi.name for roi in rois] == [str(index + 1) for index in range(len(areas))]
    for name in ("a.geojson", "a.rois.zip"):
        np.testing.assert_array_equal(
            read_annotations(OUTPUT_DIRECTORY / name, labels.shape)[0], labels
        )


@pytest.mark.parametrize("name", ["geojson", "imagej"])
def test_holes_and_corner_contacts_survive_round_trip(he, tile, rng, tmp_path, name):
    labels = label(rng.choice(3, (60, 70), p=[0.15, 0.7, 0.15]), connectivity=1).astype(np.uint32)
    schema = he.segment(tile, 0.25).schema
    table = schema.make_table(np.zeros((labels.max(), len(schema.columns))), None)
    with (path := tmp_path / f"a{EXPORTERS[name].suffix}").open("wb") as file:
        exporter = EXPORTERS[name](file, ExportMetadata())
        outlines = Outlines.from_labels(labels)
        exporter.add_objects(
            SimpleNamespace(
                measurements=table, outlines=outlines, schema=schema, cell_outlines=None
            )
        )
        exporter.finish(None, None)
        exporter.close()
    actual, annotated_mask = read_annotations(path, labels.shape)
    np.testing.assert_array_equal(actual, labels)
    assert annotated_mask is None


def test_empty_result_is_exported(run_command):
    Image.new("RGB", (50, 40), "white").save("blank.png")
    assert run_command("run", "blank.png", "--ring", 3, "--export", ",".join(EXPORTERS))[0] == 0
    assert json.loads((OUTPUT_DIRECTORY / "blank.geojson").read_text())["features"] == []
    assert not read_annotations(OUTPUT_DIRECTORY / "blank.rois.zip", (40, 50))[0].any()


def test_batch_writes_one_summary_with_escaped_names(run_command, tile_file):
    names = ['=1+1,"x".png', "summary.png", "é\nb.png"]
    for name in names:
        shutil.copy(tile_file, name)
    Path("bad.png").write_text("no")
    assert run_command("run", *names, "bad.png", "--pixel-size", 0.25)[0] == 1
    assert run_command("run", "tile.png")[0] == run_command("run", "tile.png")[0] == 0
    rows = read_csv_rows(OUTPUT_DIRECTORY / "summary.csv")
    assert [row["input"] for row in rows] == ["'" + names[0], *names[1:], "bad.png", "tile.png"]
    assert [row["count"] for row in rows] == ["20", "20", "20", "", "20"]
    assert rows[1]["results"] == "summary-2" and "not a PNG" in rows[3]["error"]


def test_existing_user_summary_is_not_overwritten(run_command, tile_file):
    Path("summary.csv").write_text("patient,grade\n")
    shutil.copy(tile_file, "other.png")
    assert run_command("run", ".", "--out", ".")[0] == 0
    assert Path("summary.csv").read_text() == "patient,grade\n"
    assert len(read_csv_rows(Path("summary-2.csv"))) == 2
