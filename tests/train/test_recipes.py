"""Trains each recipe on synthetic images, at a size that takes seconds."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import greenseg
from greenseg.evaluate.metrics import compute_scores
from greenseg.synthetic import draw_field, draw_scan, draw_tile
from greenseg.train import fit
from greenseg.train.stages.gusl import ModuleConfig

pytestmark = pytest.mark.usefixtures("short_training")


def test_nsgusl_matches_published_feature_counts_and_writes_curves(
    run_command, labeled_directory, monkeypatch
):
    config = ModuleConfig(60, 10, 40, tree_count=15, max_depth=4, learning_rate=0.4)
    small_recipe = replace(
        fit.NSGUSL, levels=(config,) * 4, lcsb=config, sample_count=30_000, copy_count=1
    )
    monkeypatch.setitem(fit.RECIPES, "nsgusl", small_recipe)
    assert (
        run_command("train", labeled_directory, "--recipe", "nsgusl", "--curves", "curves.csv")[0]
        == 0
    )
    model = greenseg.load("nsgusl.gsm")
    rgb, truth = draw_tile(seed=9)
    assert [counts[0] for counts in model.card["features"].values()] == [374, 552, 648, 768, 535]
    assert compute_scores(truth, model.segment(rgb).labels)["pq"] > 0.7
    rows = list(csv.DictReader(Path("curves.csv").read_text().splitlines()))
    assert len(rows) == 5 * 70 and sum(row["selected"] == "1" for row in rows) == 5 * 40


def test_medsaab_segments_synthetic_nodule(make_labeled_dataset, monkeypatch):
    monkeypatch.setitem(
        fit.RECIPES, "medsaab", replace(fit.MEDSAAB, patch_sizes_px=(5, 11), tree_count=30)
    )
    frame, truth = draw_scan(seed=9)
    model = fit.train(make_labeled_dataset(draw_scan, 5), "medsaab").model
    assert compute_scores(truth, model.segment(frame).labels)["dice"] > 0.7


@pytest.mark.parametrize(
    ("recipe", "draw_example"),
    [
        ("he", draw_tile),
        pytest.param("fluo", draw_field, marks=pytest.mark.slow),
        ("thyroid", draw_scan),
    ],
)
def test_quick_training_reports_trained_and_shipped_model_scores(
    run_command, make_labeled_dataset, recipe, draw_example
):
    status, _, lines = run_command(
        "train", make_labeled_dataset(draw_example), "--recipe", recipe, "--quick"
    )
    assert status == 0 and "on 1 of the 3 images" in lines[1]
    assert lines[2].startswith("  trained model") and lines[3].startswith("  starting model")
    image, truth = draw_example(seed=9)
    assert compute_scores(truth, greenseg.load(f"{recipe}.gsm").segment(image).labels)["pq"] > 0.6


@pytest.mark.parametrize(
    ("start", "draw_example"),
    [pytest.param("he", draw_tile, marks=pytest.mark.slow), ("fluo", draw_field)],
)
def test_adaptation_learns_eroded_outlines_and_preserves_data_credit(start, draw_example, tmp_path):
    def draw_eroded_example(seed):
        image, labels = draw_example(256, 256, 30, seed)
        return image, np.where(ndimage.binary_erosion(labels, iterations=2), labels, 0)

    image, half_annotated = draw_eroded_example(0)
    half_annotated[128:] = -1
    result = fit.train(
        [(image, half_annotated), draw_eroded_example(1)],
        quick=True,
        start=start,
        held_out=[draw_eroded_example(2)],
    )
    assert result.scores["trained"]["pq"] > result.scores["starting"]["pq"] + 0.1
    result.model.save(tmp_path / "a.gsm")
    assert (
        greenseg.load(tmp_path / "a.gsm").card["adapted_from"]["data_credit"]
        == greenseg.load(start).card["data_credit"]
    )


@pytest.mark.slow
@pytest.mark.parametrize(("sizes_um", "assumed_um"), [((0.25, 0.25), 0.25), ((0.25, 0.4), 0.5)])
def test_adapted_model_estimates_scale_only_after_multiscale_training(sizes_um, assumed_um):
    pairs = [(*draw_tile(256, 256, 30, seed), size) for seed, size in enumerate(sizes_um)]
    model = fit.train(pairs, quick=True, start="he", held_out=pairs[:1]).model
    downsampled = draw_tile(seed=9)[0][::2, ::2]
    assert model.segment(downsampled).assumed_pixel_size_um == pytest.approx(assumed_um, rel=0.3)


@pytest.mark.parametrize(
    ("argv", "expected_message"),
    [
        (["--recipe", "neuronalg"], "no recipe"),
        (["--recipe", "nsgusl", "--quick"], "neither quick training nor a start model"),
        (["--recipe", "he", "--from", "fluo"], "cannot start from"),
        (["--from", "nsgusl"], "cannot start from"),
        (["--curves", "a.csv"], "needs the nsgusl recipe"),
        (["--channel", "1"], "only a fluorescence model"),
    ],
)
def test_incompatible_options_are_usage_errors(
    run_command, labeled_directory, argv, expected_message
):
    status, _, (line,) = run_command("train", labeled_directory, *argv)
    assert status == 2 and expected_message in line


def test_labels_without_objects_are_rejected(tile):
    with pytest.raises(ValueError, match="no objects"):
        fit.train([(tile, np.zeros(tile.shape[:2], int))], quick=True)
