import csv
import json
from pathlib import Path

import numpy as np
import pytest
import roifile
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import greenseg
from greenseg import Region, Regions
from greenseg.box import Box
from greenseg.io.image_file import ImagePlane

SQUARE = [(40, 30), (170, 30), (170, 150), (40, 150)]
TRIANGLE = [(100.5, 120), (900, 300.25), (400, 1000)]
HOLE = [(350, 350), (500, 350), (500, 500), (350, 500)]


def make_feature(*contours, class_name=None, name=None, object_type="annotation"):
    properties = {
        "objectType": object_type,
        "name": name,
        "classification": class_name and {"name": class_name},
    }
    geometry = {"type": "Polygon", "coordinates": [[*contour, contour[0]] for contour in contours]}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def write_geojson(path, *features):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def read_csv_rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines(keepends=True)))


def compute_inside_mask(table, *contours):
    centers = (np.floor(np.array([float(row[k]) for row in table])) + 0.5 for k in ("x_px", "y_px"))
    return shapely.contains_xy(shapely.Polygon(contours[0], contours[1:]), *centers)


@given(st.lists(st.tuples(st.integers(-20, 70), st.integers(-20, 70)), min_size=9, max_size=9))
def test_mask_is_union_minus_excluded_regions(corners):
    a, b, excluded = np.reshape(corners, (3, 3, 2)) + np.array([0.13, 0.31]) / 7
    mask = Regions([Region([a]), Region([b]), Region([excluded], excluded=True)]).rasterize_mask(
        Box(5, 7, 40, 30)
    )
    y, x = np.mgrid[7:37, 5:45] + 0.5
    a, b, excluded = (
        shapely.contains_xy(shapely.Polygon(contour), x, y) for contour in (a, b, excluded)
    )
    np.testing.assert_array_equal(mask, (a | b) & ~excluded)


def test_region_result_is_subset_of_full_result_for_every_model(model, synthetic_image):
    contour = np.multiply(SQUARE, 2.2 if model.input == "ultrasound" else 1)
    full_result = model.segment(synthetic_image)
    region_result = model.segment(synthetic_image, regions={"a": contour})
    is_inside = compute_inside_mask(full_result.measurements, contour)
    assert is_inside.any() and (model.input == "ultrasound" or not is_inside.all())
    np.testing.assert_array_equal(region_result.values[:, :-1], full_result.values[is_inside])
    np.testing.assert_array_equal(
        region_result.labels,
        np.append(0, np.where(is_inside, is_inside.cumsum(), 0))[full_result.labels],
    )


def test_small_region_reduces_operations_and_preserves_coordinates(he, tissue):
    contour = np.add(SQUARE, 500)
    full_result, region_result = (
        he.segment(tissue, 0.25, regions=regions) for regions in (None, {"a": contour})
    )
    assert region_result.cost["integer_ops"] < full_result.cost["integer_ops"] / 3
    np.testing.assert_allclose(
        region_result.probability[530:650, 540:670],
        full_result.probability[530:650, 540:670],
        atol=1e-4,
    )


def test_nucleus_counts_in_each_nested_region_and_is_assigned_to_smallest(he, tissue):
    result = he.segment(tissue, 0.25, regions={"tumour": TRIANGLE, "hot spot": HOLE})
    outer, inner = result.summary["regions"]
    assert outer["count"] == result.count > inner["count"] > 3
    np.testing.assert_array_equal(
        result.measurements["region"] == "hot spot", compute_inside_mask(result.measurements, HOLE)
    )
    assert inner["tissue_area_mm2"] == pytest.approx(150**2 * 0.25**2 / 1e6)
    assert inner["nuclei_per_mm2"] == pytest.approx(inner["count"] / inner["tissue_area_mm2"])


def test_slide_regions_match_full_run_and_limit_reads(
    run_command, write_slide, tissue, small_tile_size, monkeypatch
):
    slide = write_slide("a.tif", tissue, [2])
    argv = "run", slide, "--classes", "--json", "--export", "csv,labels"
    assert run_command(*argv, "--out", "full")[0] == 0
    write_geojson(
        "annotations/a.geojson",
        make_feature(TRIANGLE, class_name="Tumor"),
        make_feature(SQUARE, class_name="Tumor"),
        make_feature(HOLE, class_name="Ignore*"),
        make_feature(np.add(SQUARE, 700).tolist(), object_type="detection"),
    )
    boxes = []
    original_read = ImagePlane.read
    monkeypatch.setattr(
        ImagePlane, "read", lambda *args: boxes.append(args[2]) or original_read(*args)
    )
    status, (line,), _ = run_command(*argv, "--region", "annotations")
    assert status == 0 and all(box.x < 900 for box in boxes[1:])
    full_rows = read_csv_rows("full/a.csv")
    region_rows = read_csv_rows("greenseg-out/a.csv")
    inside_masks = [
        compute_inside_mask(full_rows, TRIANGLE, HOLE),
        compute_inside_mask(full_rows, SQUARE),
    ]

    def get_sorted_values(table):
        return sorted(tuple(row[k] for k in full_rows[0] if k != "id") for row in table)

    assert get_sorted_values(region_rows) == get_sorted_values(
        np.array(full_rows)[inside_masks[0] | inside_masks[1]]
    )
    assert (
        tifffile.imread("greenseg-out/a.labels.tif").max()
        == len(region_rows)
        == json.loads(line)["count"]
    )
    total, *region_summaries = read_csv_rows("greenseg-out/summary.csv")
    assert [
        (row["region"], row["region_class"], int(row["count"])) for row in region_summaries
    ] == [(f"Tumor {index + 1}", "Tumor", mask.sum()) for index, mask in enumerate(inside_masks)]
    area_px = shapely.Polygon(TRIANGLE, [HOLE]).area
    assert float(region_summaries[0]["tissue_area_mm2"]) == pytest.approx(
        area_px * 0.25**2 / 1e6, rel=0.01
    )
    assert float(total["median_area_um2"]) == np.median(
        [float(row["area_um2"]) for row in region_rows]
    ).round(4)
    assert sum(int(total[f"count_{name}"]) for name in json.loads(total["class_counts"])) == len(
        region_rows
    )


def test_all_annotation_formats_give_same_region(tmp_path, he, tile):
    vertices = "".join(f'<Vertex X="{x + 0.5}" Y="{y + 0.5}"/>' for x, y in SQUARE)
    (tmp_path / "a.xml").write_text(
        f'<Annotations><Annotation Name="Tumour"><Regions><Region Text=""><Vertices>{vertices}'
        "</Vertices></Region></Regions></Annotation></Annotations>"
    )
    roifile.ImagejRoi.frompoints(SQUARE, name="Tumour").tofile(tmp_path / "a.zip")
    write_geojson(tmp_path / "a.geojson", make_feature(SQUARE, name="Tumour"))
    expected = he.segment(tile, 0.25, regions={"Tumour": SQUARE}).measurements
    for path in tmp_path.iterdir():
        actual = he.segment(tile, 0.25, regions=greenseg.read_regions(path)).measurements
        np.testing.assert_array_equal(actual, expected)


def test_exclusion_only_regions_keep_rest_of_image(he, tile):
    full_result = he.segment(tile, 0.25)
    remaining_result = he.segment(tile, 0.25, regions=Regions([Region([SQUARE], excluded=True)]))
    assert (
        0
        < remaining_result.count
        == np.count_nonzero(~compute_inside_mask(full_result.measurements, SQUARE))
        < full_result.count
    )


def test_region_names_are_escaped_in_csv(run_command, tile_file):
    name = '=1+1, "é"\nx'
    assert (
        run_command(
            "run",
            tile_file,
            "--region",
            write_geojson("r.geojson", make_feature(SQUARE, name=name)),
            "--export",
            "csv,geojson",
        )[0]
        == 0
    )
    for path in ("tile.csv", "summary.csv"):
        assert read_csv_rows(Path("greenseg-out", path))[-1]["region"] == "'" + name
    features = json.loads(Path("greenseg-out/tile.geojson").read_text())["features"]
    assert features[0]["properties"]["region"] == name


def test_missing_empty_or_out_of_bounds_annotations_are_rejected(run_command, tile_file, tile):
    Image.fromarray(tile).save("other.png")
    write_geojson("annotations/tile.geojson", make_feature(SQUARE))
    status, _, lines = run_command("run", tile_file, "other.png", "--region", "annotations")
    assert status == 1 and "nuclei" in lines[0] and "found none" in lines[1]
    for features, message in (
        ([], "no annotation with an area"),
        ([make_feature(HOLE)], "outside the 260"),
    ):
        status, _, (line,) = run_command(
            "run", tile_file, "--region", write_geojson("r.geojson", *features)
        )
        assert status == 1 and message in line and "r.geojson" in line
    assert run_command("run", tile_file, "--region", "absent")[0] == 2


def test_changed_annotation_invalidates_existing_exports(run_command, tile_file):
    run_command("run", tile_file, "--region", write_geojson("r.geojson", make_feature(SQUARE)))
    run_command(
        "run",
        tile_file,
        "--region",
        write_geojson("r.geojson", make_feature(SQUARE[:3])),
        "--export",
        "csv",
    )
    assert not Path("greenseg-out/tile.labels.tif").exists()
