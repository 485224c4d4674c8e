import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import roifile
from PIL import Image
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import greenseg
from greenseg.evaluate.class_examples import read_class_pair
from greenseg.evaluate.class_metrics import match_points
from greenseg.evaluate.dataset import Pair
from greenseg.model_format.codec import decode_model, encode_model
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.pipeline.jobs.slide import tile_grid
from greenseg.synthetic import draw_tile

PALE_CLASS = '<b>pale, "é"'


def draw_two_class_tile(seed):
    """Returns a tile with dark and pale nuclei, their centers, and their class names."""
    rgb, labels = draw_tile(320, 320, 50, seed)
    pale_mask = (labels > 0) & (labels % 2 == 0)
    rgb[pale_mask] = 255 * (rgb[pale_mask] / 255) ** 0.62
    centers = [
        np.argwhere(labels == n).mean(axis=0)[::-1] + 0.5 for n in range(1, labels.max() + 1)
    ]
    return rgb, np.array(centers), np.resize(["dark", PALE_CLASS], len(centers))


def write_qupath_points(path, centers, classes):
    features = [
        {
            "geometry": {"type": "MultiPoint", "coordinates": centers[classes == name].tolist()},
            "properties": {"classification": {"name": name}},
        }
        for name in ("dark", PALE_CLASS)
    ]
    path.with_suffix(".geojson").write_text(json.dumps(features))


def write_csv_points(path, centers, classes):
    quoted = ['"' + name.replace('"', '""') + '"' for name in classes]
    lines = [
        f"{x};{y};".replace(".", ",") + name for (x, y), name in zip(centers, quoted, strict=True)
    ]
    path.with_suffix(".csv").write_text("\n".join(["X;Y;Class", *lines, ""]), "utf-8-sig")


def write_dataset(name, seeds, write_points):
    for subdirectory in ("images", "points"):
        Path(name, subdirectory).mkdir(parents=True)
    for seed in seeds:
        rgb, *annotations = draw_two_class_tile(seed)
        Image.fromarray(rgb).save(f"{name}/images/{seed}.png")
        write_points(Path(name, "points", str(seed)), *annotations)
    return name


def test_custom_classes_are_trained_evaluated_and_exported(run_command):
    argv = "--classes", "--pixel-size", 0.25
    status, _, lines = run_command(
        "train", write_dataset("a", [0], write_qupath_points), "--from", "he-fast", *argv
    )
    assert status == 0 and "dark: 25 nuclei" in lines[2]
    argv += "--model", "classes.gsm"
    scores = json.loads(
        run_command("evaluate", write_dataset("b", [1, 2], write_csv_points), *argv, "--json")[1][0]
    )
    assert scores["mean_f1"] > 0.93 and set(scores["class_f1"]) == {"dark", PALE_CLASS}

    assert run_command("run", "b/images/1.png", *argv, "--export", "geojson,imagej")[0] == 0
    features = json.loads(Path("greenseg-out/1.geojson").read_text())["features"]
    classifications = [feature["properties"]["classification"] for feature in features]
    assert (
        len(
            {
                (classification["name"], *classification["color"])
                for classification in classifications
            }
        )
        == 2
    )
    rois = roifile.roiread("greenseg-out/1.rois.zip")
    assert [list(roi.stroke_color[1:]) for roi in rois] == [
        classification["color"] for classification in classifications
    ]


def test_classification_preserves_labels_and_overlay_uses_class_colors(he_model, tile):
    unclassified, classified = (
        he_model.segment(tile, 0.25, classes=enabled) for enabled in (False, True)
    )
    np.testing.assert_array_equal(classified.labels, unclassified.labels)
    table = classified.measurements
    assert ((table["class_probability"] > 1 / 3) & (table["class_probability"] <= 1)).all()
    assert classified.summary["class_counts"] == {
        n: np.sum(table["class"] == n) for n in he_model.classes
    }
    overlay = greenseg.overlay(tile, classified)
    changed = (overlay != tile).any(axis=2)
    for object_id, name in zip(table["id"], table["class"], strict=True):
        assert {*map(tuple, overlay[changed & (classified.labels == object_id)])} == {
            classified.schema.group_colors[name]
        }
    assert encode_model(decode_model(he_model)) == he_model.file_content


def test_classes_are_independent_of_instruction_set_and_thread_count(
    he, tile, instruction_set, monkeypatch
):
    actual = he.segment(tile, 0.25, threads=3, classes=True).values
    monkeypatch.delenv("GREENSEG_ISA")
    np.testing.assert_array_equal(actual, he.segment(tile, 0.25, threads=1, classes=True).values)


@pytest.mark.parametrize("size", [(1, 1), (3, 200), (200, 2), (41, 43)])
def test_degenerate_shapes_are_classified(he, size):
    rgb = draw_tile(*size, nuclei=1)[0]
    assert sum(he.segment(rgb, 0.25, classes=True).summary["class_counts"].values()) == (
        min(size) > 40
    )


@pytest.mark.parametrize(
    ("side", "size_um"), [pytest.param(150, 0.25, marks=pytest.mark.slow), (333, 0.31)]
)
def test_tiled_slide_classes_match_untiled(
    run_command, write_slide, monkeypatch, he, real_tile, side, size_um
):
    monkeypatch.setattr(tile_grid, "TILE_SIDE_PX", side)
    assert (
        run_command(
            "run", write_slide("a.tif", real_tile, [2], size_um), "--classes", "--export", "csv"
        )[0]
        == 0
    )
    actual = np.genfromtxt("greenseg-out/a.csv", None, delimiter=",", names=True, encoding="utf-8")
    actual = np.sort(actual, order=["y_px", "x_px"])
    expected = np.sort(
        he.segment(real_tile, size_um, classes=True).measurements, order=["y_px", "x_px"]
    )
    assert list(actual["class"]) == list(expected["class"]) and len(set(actual["class"])) == 3
    np.testing.assert_allclose(
        actual["class_probability"], expected["class_probability"], atol=1e-4
    )


def test_area_and_outline_annotations_label_their_nuclei(tmp_path, he):
    rgb, centers, _ = draw_two_class_tile(0)
    Image.fromarray(rgb).save(tmp_path / "a.png")
    leftmost_center = centers[centers[:, 0].argmin()]
    contours = {
        "left": [[0, 0], [160, 0], [160, 320], [0, 320]],
        "one": (np.add(leftmost_center, [[-6, -6], [9, 0], [-6, 6]])).tolist(),
    }
    features = [
        {
            "geometry": {"type": "Polygon", "coordinates": [contour]},
            "properties": {"classification": {"name": name}},
        }
        for name, contour in contours.items()
    ]
    (tmp_path / "a.geojson").write_text(json.dumps(features))
    pair = Pair(tmp_path / "a.png", tmp_path / "a.geojson", None)
    (example,) = read_class_pair(pair, JobConfig(he, greenseg.SegmentOptions(pixel_size_um=0.25)))
    assert sorted(example.classes) == ["left"] * (np.sum(centers[:, 0] < 160) - 1) + ["one"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2", "expected the columns x, y and class"),
        ("x,y,class\n1,b,c", "line 2"),
        ("x,y,class\n900,2,c", "outside the 320 x 320 image"),
        ("x,y,class\n9,2,c", "expected 2 to 16 classes, found c"),
        ("x,y,class\n9,2,c\n3,3,d", "fewer than 3 nuclei"),
    ],
)
def test_invalid_points_are_rejected_with_specific_message(run_command, text, message):
    directory = write_dataset("a", [0], lambda path, *_: path.with_suffix(".csv").write_text(text))
    status, _, (line,) = run_command("train", directory, "--classes", "--pixel-size", 0.25)
    assert status == 1 and message in line


def test_point_matching_is_optimal_assignment(rng):
    points, centers = rng.uniform(0, 100, (2, 150, 2))
    distances = cdist(points, centers)
    optimal_distances = distances[linear_sum_assignment(np.where(distances <= 6, distances, 1e6))]
    np.testing.assert_allclose(
        np.sort(distances[match_points(points, centers, 6)]),
        np.sort(optimal_distances[optimal_distances <= 6]),
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "size_um", "min_f1"), [("consep", 0.25, 0.655), ("brca", 0.5, 0.635)]
)
def test_held_out_score_reaches_minimum_and_matches_independent_scorer(
    run_command, data_directory, name, size_um, min_f1
):
    directory = data_directory / name / "test"
    scorer = data_directory.parent / "score_classes.py"
    mean_f1 = json.loads(run_command("evaluate", directory, "--classes", "--json")[1][0])["mean_f1"]
    assert mean_f1 >= min_f1
    if not scorer.exists():
        pytest.skip("the score passes; the cross-check needs score_classes.py next to the data")
    run_command("run", directory / "images", "--classes", "--export", "csv")
    argv = [scorer, "greenseg-out", directory / "points", "--pixel-size", str(size_um)]
    assert json.loads(subprocess.check_output([sys.executable, *argv]))["mean"] == pytest.approx(
        mean_f1, abs=1e-3
    )
