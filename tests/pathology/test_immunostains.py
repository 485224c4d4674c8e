import json
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image

import greenseg
from greenseg import _core
from greenseg.evaluate.positivity import score_positivity
from greenseg.io.image_file import read_image
from greenseg.synthetic import draw_immunostain, draw_tile
from greenseg.train.fit import train


@pytest.fixture(scope="module")
def ihc():
    return greenseg.load("ihc")


def draw_graded_nuclei(densities):
    """Returns synthetic nuclei and their DAB map, which cycles through the base-10 `densities`."""
    rgb, labels = draw_immunostain(positive_interval=10**6)
    dab = np.append(0, np.resize(densities, labels.max()))[labels]
    return (rgb * 10 ** (-dab[..., None] * [0.269, 0.568, 0.778])).astype(np.uint8), dab


def test_densities_grades_percentage_and_h_score_match_ground_truth(ihc):
    rgb, dab = draw_graded_nuclei([0, 0.33, 0.55, 0.85])
    result = ihc.segment(rgb, 0.25)
    table = result.measurements
    true_densities = dab[table["y_px"].astype(int), table["x_px"].astype(int)]
    assert 68 <= result.count <= 72
    np.testing.assert_allclose(table["dab_od"], true_densities, rtol=0.2, atol=0.04)
    grades = np.searchsorted([0.2, 0.4, 0.6], true_densities)
    np.testing.assert_array_equal(table["positive"], grades)
    assert result.summary["positive_percent"] == pytest.approx(100 * np.mean(grades > 0))
    assert result.summary["h_score"] == pytest.approx(100 * grades.mean())
    for rule in (0.65, "0.65", "DAB>0.65"):
        strict_summary = ihc.segment(rgb, 0.25, positive=rule).summary
        assert strict_summary["positive_counts"] == [np.sum(grades < 3), np.sum(grades == 3)]
        assert strict_summary["h_score"] is None


@pytest.mark.parametrize("illumination", [(1, 0.85, 0.55), (0.6, 0.6, 0.6), (0.75, 0.9, 1)])
def test_positivity_is_independent_of_illumination(ihc, illumination):
    rgb, truth = draw_immunostain()
    table = ihc.segment((rgb * illumination).astype(np.uint8), 0.25).measurements
    ids = truth[table["y_px"].astype(int), table["x_px"].astype(int)]
    assert sorted(ids[ids > 0]) == [*range(1, truth.max() + 1)]
    assert np.count_nonzero(ids == 0) <= 2  # A patch of stroma can resemble a pale nucleus.
    np.testing.assert_array_equal(table["positive"] > 0, (ids > 0) & (ids % 3 == 0))


def test_he_and_ihc_mismatch_errors_name_the_other_model(he, ihc, tile):
    for rgb in (draw_immunostain()[0], skimage.data.immunohistochemistry()):
        with pytest.raises(ValueError, match="use the model 'ihc'"):
            he.segment(rgb)
    with pytest.raises(ValueError, match="use the model 'he'"):
        ihc.segment(tile)
    assert (
        ihc.segment(draw_immunostain(positive_interval=1000)[0], 0.25).summary["positive_percent"]
        == 0
    )


def test_faint_dab_gets_warning_and_is_still_segmented(he):
    rgb = (255 * (draw_immunostain()[0] / 255) ** 0.33).astype(np.uint8)
    result = he.segment(rgb, 0.25)
    assert result.warnings == ["looks like DAB: try ihc"] and result.count > 30


def test_real_h_and_e_is_not_detected_as_dab_under_any_illumination(data_directory):
    for path in [
        *data_directory.glob("brca/train/images/*"),
        *data_directory.glob("consep/train/images/*"),
    ]:
        rgb = read_image(path).pixels
        for variant in (rgb, (rgb[::2, ::2] * [1, 0.9, 0.7]).astype(np.uint8)):
            assert not _core.has_dab_stain(variant), path.name


def test_real_ki67_recall_and_index_reach_minimum(ihc, data_directory):
    scores = score_positivity(ihc, data_directory / "bcdata/test", 0.224)
    assert scores["recall_positive"] >= 0.9 and scores["recall_negative"] >= 0.9
    assert scores["f1_positive"] >= 0.79 and scores["f1_negative"] >= 0.8
    assert scores["index_error"] <= 5.4


def test_command_exports_class_per_grade(run_command):
    Image.fromarray(draw_graded_nuclei([0, 0.85])[0]).save("a.png")
    status, _, (line,) = run_command(
        "run", "a.png", "--model", "ihc", "--export", "geojson,overlay"
    )
    assert status == 0 and "% positive, H-score 1" in line
    features = json.loads(Path("greenseg-out/a.geojson").read_text())["features"]
    class_grades = {
        (
            feature["properties"]["classification"]["name"],
            feature["properties"]["measurements"]["positive"],
        )
        for feature in features
    }
    assert class_grades == {("Negative", 0), ("3+", 3)}


@pytest.mark.parametrize(
    "argv",
    [
        *(
            ("--model", "ihc", "--positive", rule)
            for rule in ("0.4,0.2,0.6", "1,2", "x", "nan", "1>0.2")
        ),
        ("--positive", "0.2"),
        ("--model", "fluo", "--positive", "200"),
        ("--model", "ihc", "--classes"),
    ],
)
def test_invalid_positivity_or_class_option_is_usage_error(run_command, tile_file, argv):
    status, _, (_,) = run_command("run", tile_file, *argv)
    assert status == 2


@pytest.mark.slow
def test_recipe_trains_on_h_and_e_and_dab_images(short_training):
    pairs = [(*draw_image(256, 256, 30), 0.25) for draw_image in (draw_tile, draw_immunostain)]
    held_out = [(*draw_immunostain(256, 256, 30, seed=5), 0.25)]
    trained = train(pairs, "ihc", quick=True, held_out=held_out)
    assert trained.model.input == "ihc" and trained.scores["trained"]["f1"] > 0.8
