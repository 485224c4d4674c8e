"""Label images and annotation files from annotation tools."""

import gzip
import json
from zipfile import ZipFile

import numpy as np
import pytest
import roifile
import tifffile
from PIL import Image

import greenseg
from greenseg.evaluate.dataset import DataError, find_pairs, read_pair
from greenseg.evaluate.evaluation import evaluate_example
from greenseg.evaluate.metrics import compute_scores
from greenseg.io.annotations import read_annotations
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.synthetic import draw_scan
from greenseg.train.data.examples import read_examples

UNIT_SQUARE_CORNERS = ((0, 0), (1, 0), (1, 1), (0, 1))


def make_square_feature(x, y, side, **properties):
    contour = [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [contour]},
        "properties": properties,
    }


@pytest.fixture
def dataset_directory(tmp_path, tile):
    for subdirectory in ("images", "labels"):
        (tmp_path / subdirectory).mkdir()
    Image.fromarray(tile).save(tmp_path / "images/a.b.png")
    return tmp_path


def test_real_aperio_xml_matches_reference_label_image(data_directory):
    (path,) = data_directory.glob("files/*.xml")
    truth = np.asarray(Image.open(data_directory / f"monuseg/test/labels/{path.stem}.png"))
    labels, annotated_mask = read_annotations(path, truth.shape)
    assert annotated_mask is None and compute_scores(truth, labels)["pq"] >= 0.9


@pytest.mark.parametrize(
    ("name", "serialize"),
    [
        (
            "a.geojson",
            lambda features: json.dumps(
                {"type": "FeatureCollection", "features": features}
            ).encode(),
        ),
        (
            "a.json",
            lambda features: (
                json.dumps(features, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
            ),
        ),
        ("a.geojson.gz", lambda features: gzip.compress(json.dumps(features).encode())),
    ],
)
def test_qupath_cells_points_and_overlaps_rasterize_to_expected_areas(tmp_path, name, serialize):
    cell = make_square_feature(0, 20, 20) | {
        "nucleusGeometry": make_square_feature(5, 25, 4)["geometry"]
    }
    point = {
        "type": "Feature",
        "geometry": {"type": "Point", "coordinates": [1, 1]},
        "properties": None,
    }
    (tmp_path / name).write_bytes(
        serialize([make_square_feature(2, 2, 6), point, make_square_feature(4.2, 2, 6), cell])
    )
    areas = np.bincount(read_annotations(tmp_path / name, (50, 50))[0].ravel())[1:]
    assert areas.tolist() == [36, 12, 16]


def test_imagej_ovals_and_rectangles_are_objects_and_lines_are_skipped(tmp_path):
    roi_types = roifile.ROI_TYPE
    rois = [
        roifile.ImagejRoi(roitype=roi_type, left=x, top=2, right=x + 20, bottom=12, name=str(x))
        for roi_type, x in ((roi_types.RECT, 0), (roi_types.LINE, 1), (roi_types.OVAL, 25))
    ]
    roifile.roiwrite(tmp_path / "a.zip", rois)
    areas = np.bincount(read_annotations(tmp_path / "a.zip", (20, 50))[0].ravel())[1:]
    assert areas.tolist() == pytest.approx([200, 50 * np.pi], abs=3)


@pytest.mark.parametrize("region_source", ["enclosing", "named", "directory"])
def test_example_is_cropped_to_annotated_region(dataset_directory, he, tile, region_source):
    nuclei = [
        make_square_feature(60 + 12 * index, 50, 8)
        for index in range(1 if region_source == "named" else 3)
    ]
    region = make_square_feature(
        50, 40, 100, **{"classification": {"name": "Region*"}} if region_source == "named" else {}
    )
    (dataset_directory / "labels/a.b.geojson").write_text(
        json.dumps(nuclei if region_source == "directory" else [*nuclei, region])
    )
    if region_source == "directory":
        (dataset_directory / "regions").mkdir()
        Image.fromarray(np.pad(np.ones((100, 100), bool), ((40, 60), (50, 110)))).save(
            dataset_directory / "regions/a.b.png"
        )
    (example,) = read_examples([dataset_directory], JobConfig(he))
    np.testing.assert_array_equal(example.pixels, tile[40:140, 50:150])
    assert example.labels.max() == len(nuclei) and example.labels[10:18, 10:18].all()


def test_all_dataset_problems_are_reported_in_one_error(dataset_directory, he, tile):
    for name in "cdef":
        Image.fromarray(tile).save(dataset_directory / f"images/{name}.png")
    Image.new("L", (9, 9)).save(dataset_directory / "labels/c.png")
    (dataset_directory / "labels/d.geojson").write_text(
        json.dumps([make_square_feature(5000, 5000, 9)])
    )
    (dataset_directory / "labels/e.xml").write_text("<Annotations>")
    Image.new("L", (260, 200)).save(dataset_directory / "labels/f_mask.png")
    with pytest.raises(DataError) as error_info:
        read_examples([dataset_directory], JobConfig(he))
    expected_fragments = [
        "for a.b.png",
        "for f.png",
        "f_mask.png: no image",
        "(9, 9), but",
        "1 of 1 outlines lie outside",
        "cannot be read",
    ]
    for fragment, problem in zip(expected_fragments, error_info.value.problems, strict=True):
        assert fragment in problem


def test_tn3k_layout_with_jpeg_masks_is_read(tmp_path):
    for seed, split in enumerate(("trainval", "test")):
        frame, mask = draw_scan(seed=seed)
        for subdirectory, pixels in (("image", frame), ("mask", (255 * mask).astype(np.uint8))):
            (tmp_path / f"{split}-{subdirectory}").mkdir()
            Image.fromarray(pixels).save(tmp_path / f"{split}-{subdirectory}/0000.jpg")
        (pair,), problems = find_pairs(tmp_path, split)
        (example,) = read_pair(pair, JobConfig(greenseg.load("thyroid")))
        np.testing.assert_array_equal(example.labels, mask)
        assert problems == []


def read_labels(dataset_directory, he):
    return [example.labels for example in read_examples([dataset_directory], JobConfig(he))]


@pytest.mark.parametrize(("background", "foreground"), [(255, 0), (2, 1), (1, 2), (0, 1)])
def test_binary_mask_may_use_any_two_values(dataset_directory, he, background, foreground):
    mask = np.full((200, 260), background, np.uint8)
    mask[:20, :30] = mask[50:70, 50:70] = mask[90:120, 200:220] = foreground
    Image.fromarray(mask).save(dataset_directory / "labels/a.b.png")
    with pytest.warns(UserWarning):
        (labels,) = read_labels(dataset_directory, he)
    assert np.bincount(labels.ravel())[1:].tolist() == [600, 400, 600]


def test_labels_without_background_are_rejected(dataset_directory, he):
    Image.fromarray((np.indices((200, 260))[1] // 50 + 1).astype("u1")).save(
        dataset_directory / "labels/a.b.png"
    )
    with pytest.raises(DataError, match="have no 0"):
        read_labels(dataset_directory, he)


def test_rois_without_area_are_rejected(tmp_path):
    points = roifile.ImagejRoi.frompoints([[3, 4], [9, 9], [5, 20]])
    points.roitype = roifile.ROI_TYPE.POINT
    roifile.roiwrite(tmp_path / "a.roi", points)
    with pytest.raises(ValueError, match="points or lines"):
        read_annotations(tmp_path / "a.roi", (50, 50))


def test_qupath_zip_applies_region_and_ignore_classes(tmp_path):
    features = [
        make_square_feature(0, 0, 40, name="left", classification={"name": "Region*"}),
        make_square_feature(30, 30, 9, classification={"name": "Ignore*"}),
        make_square_feature(5, 5, 20, classification={"name": "Tumor"}),
    ]
    with ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.geojson", json.dumps(features))
    labels, annotated_mask = read_annotations(tmp_path / "a.zip", (50, 50))
    assert (labels.sum(), annotated_mask.sum()) == (400, 1600 - 81)


def test_aperio_negative_regions_are_holes_or_excluded_areas(tmp_path):
    regions = "".join(
        f'<Region NegativeROA="{negative}">'
        + "".join(
            f'<Vertex X="{offset + side * x}" Y="{offset + side * y}"/>'
            for x, y in UNIT_SQUARE_CORNERS
        )
        + "</Region>"
        for offset, side, negative in ((5, 20, 0), (10, 5, 1), (35, 10, 1))
    )
    (tmp_path / "a.xml").write_text(
        f"<Annotations><Annotation>{regions}</Annotation></Annotations>"
    )
    labels, annotated_mask = read_annotations(tmp_path / "a.xml", (50, 50))
    assert (labels.sum(), annotated_mask.sum()) == (400 - 25, 2500 - 100)


def test_labelme_shapes_rasterize_to_expected_areas(tmp_path):
    shapes = [
        {"label": "nucleus", "shape_type": shape_type, "points": points}
        for shape_type, points in (
            ("polygon", [[1 + 6 * x, 1 + 6 * y] for x, y in UNIT_SQUARE_CORNERS]),
            ("rectangle", [[30, 8], [20, 4]]),
            ("circle", [[25, 30], [31, 38]]),
        )
    ]
    (tmp_path / "a.json").write_text(json.dumps({"version": "5.4.1", "shapes": shapes}))
    areas = np.bincount(read_annotations(tmp_path / "a.json", (50, 50))[0].ravel())[1:]
    assert areas.tolist() == pytest.approx([36, 40, 100 * np.pi], abs=3)


def test_outlines_are_assigned_to_their_planes(dataset_directory, he, tile):
    features = [make_square_feature(20 * index, 5, 9) for index in range(3)]
    for feature in features[1:]:
        feature["geometry"]["plane"] = {"c": -1, "z": 2, "t": 0}
    (dataset_directory / "labels/a.b.geojson").write_text(json.dumps(features))
    with pytest.raises(DataError, match="lie on 2 planes"):
        read_labels(dataset_directory, he)
    (dataset_directory / "images/a.b.png").unlink()
    tifffile.imwrite(
        dataset_directory / "images/a.b.tif", np.stack([tile, tile, tile[::-1]]), imagej=True
    )
    first, last = read_examples([dataset_directory], JobConfig(he))
    assert (first.labels.max(), last.labels.max()) == (1, 2)
    np.testing.assert_array_equal(last.pixels, tile[::-1])


def test_glands_directory_yields_examples_without_nodules(tmp_path):
    frame, mask = draw_scan()
    for subdirectory, pixels in (("images", frame), ("glands", mask.astype(np.uint8))):
        (tmp_path / subdirectory).mkdir()
        Image.fromarray(pixels).save(tmp_path / subdirectory / "0.png")
    (example,) = read_examples([tmp_path], JobConfig(greenseg.load("thyroid")))
    assert not example.labels.any() and (example.gland == (mask > 0)).all()


def test_unannotated_area_does_not_affect_scores_elsewhere(he, tile):
    labels = he.segment(tile).labels.astype(int)
    labels[60:110, 80:150] = -1
    (example,) = read_examples([(tile, labels)], JobConfig(he))
    assert evaluate_example(he, example).scores["pq"] == 1
