import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.special import logit

import greenseg
from greenseg.evaluate.report import classify_errors
from greenseg.model_format.codec import decode_model

HTML_UNSAFE_NAME = '<img src=x onerror=alert(1)> & "é".png'


def check_and_get_margins(page):
    """Checks that each table sums to its margin, and returns the margins, last pass first."""
    columns = [
        [float(row[2]) for row in table[1:]] for table in page.tables if table[0][0] == "Feature"
    ]
    for *contributions, margin in columns:
        assert sum(contributions) == pytest.approx(margin, abs=0.01)
    return [column[-1] for column in columns]


@pytest.fixture
def explain_pixel(run_command, parse_page):
    def render_page(image, model_name, x, y, *argv):
        Image.fromarray(image).save(HTML_UNSAFE_NAME)
        argv = "--at", f"{x},{y}", "--model", model_name, "--out", "page.html", *argv
        assert run_command("explain", HTML_UNSAFE_NAME, *argv)[0] == 0
        return parse_page(Path("page.html").read_text())

    return render_page


def test_every_model_is_explained_and_contributions_sum_to_margin(
    explain_pixel, model, model_file, synthetic_image
):
    labels = model.segment(synthetic_image).labels
    y, x = np.argwhere(labels > 0)[len(labels.nonzero()[0]) // 2]
    page = explain_pixel(synthetic_image, model_file, x, y)
    has_trees = bool(decode_model(model).pixel_graph.get_forests())
    assert (
        HTML_UNSAFE_NAME in page.text
        and f"in object {labels[y, x]}," in page.text
        and "Cost" in page.text
    )
    assert (
        all(source.startswith("data:image/") for source in page.sources) and len(page.sources) > 5
    )
    assert (len(check_and_get_margins(page)) > 0) == ("Learned filters" in page.text) == has_trees
    rounding_errors = [
        float(row[2]) for table in page.tables for row in table if row[0].startswith("Rounding")
    ]
    assert not has_trees or np.median(np.abs(rounding_errors)) <= 0.032


@pytest.mark.parametrize(("x", "y"), [(0, 0), (250, 130), (499, 499), (301, 277)])
def test_explained_margin_matches_segmentation_probability(explain_pixel, he, real_tile, x, y):
    rgb = np.asarray(Image.fromarray(real_tile).reduce(2))
    page = explain_pixel(rgb, "he", x, y, "--pixel-size", 0.5)
    assert check_and_get_margins(page)[0] == pytest.approx(
        logit(he.segment(rgb, 0.5).probability[y, x]), abs=0.005
    )


def test_uncertain_pixel_is_explained_with_lcsb_features(explain_pixel, tile):
    y, x = np.argwhere(np.abs(greenseg.load("nsgusl").segment(tile).probability - 0.5) < 0.02).T
    assert any(
        "LCSB" in explain_pixel(tile, "nsgusl", *point).text
        for point in list(zip(x, y, strict=True))[:12]
    )


def test_out_of_bounds_or_malformed_point_is_rejected(run_command, tile_file):
    assert run_command("explain", tile_file, "--at", "260,5")[::2] == (
        1,
        [f"{tile_file}: 260,5 is outside the image, which is 260 x 200"],
    )
    assert run_command("explain", tile_file, "--at", "5")[0] == 2


def test_each_error_category_is_classified():
    truth = np.array([[1, 1, 1, 0, 2, 2, 0, 0, 0, 3, 3, 3, 3, 0, 4, 4, 5, 5, 0, 6, 6, 6, 6]])
    predicted = np.array([[1, 1, 1, 0, 0, 0, 0, 2, 0, 3, 3, 4, 4, 0, 5, 5, 5, 5, 0, 6, 0, 0, 0]])
    ids_by_category = {
        name: ids.tolist() for name, (_, ids) in classify_errors(truth, predicted).items()
    }
    assert ids_by_category == {
        "matched": [1],
        "missed": [2],
        "false": [2],
        "split": [3],
        "merged": [5],
        "poorly outlined": [6],
    }


@pytest.mark.external
def test_report_and_explanation_escape_file_names_in_browser(
    run_command, explain_pixel, load_in_browser, labeled_directory, tile, tmp_path
):
    dataset_directory = shutil.copytree(labeled_directory, tmp_path / "data")
    for subdirectory in ("images", "labels"):
        (dataset_directory / subdirectory / "tile 0.png").rename(
            dataset_directory / subdirectory / HTML_UNSAFE_NAME
        )
    assert run_command("evaluate", dataset_directory, "--report")[0] == 0
    explain_pixel(tile, "he", 30, 30)
    for path in (tmp_path / "greenseg-out/report.html", tmp_path / "page.html"):
        page = load_in_browser(path)
        assert (
            HTML_UNSAFE_NAME in page.text
            and page.tables
            and all(source.startswith("data:image/") for source in page.sources)
        )
