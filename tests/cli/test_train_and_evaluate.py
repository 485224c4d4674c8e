import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import greenseg
from greenseg.cli.main import main
from greenseg.evaluate.metrics import compute_scores
from greenseg.synthetic import draw_tile
from greenseg.train import fit


@pytest.fixture
def small_recipe(monkeypatch):
    def shrink_boosting(boosting):
        return replace(boosting, tree_count=12, samples_per_round=8000)

    he_recipe = fit.RECIPES["he"]
    instance_config = he_recipe.instances
    recipe = replace(
        he_recipe,
        passes=tuple(
            replace(pass_config, boosting=shrink_boosting(pass_config.boosting))
            for pass_config in (he_recipe.passes[0], he_recipe.passes[-1])
        ),
        instances=replace(
            instance_config,
            region_scorer=shrink_boosting(instance_config.region_scorer),
            rays=(shrink_boosting(instance_config.rays[0]),),
            instance_scorer=shrink_boosting(instance_config.instance_scorer),
        ),
        crop_count=24,
        crop_size_px=96,
        sample_count=20_000,
        scale_estimator=replace(
            he_recipe.scale_estimator,
            crop_count=12,
            boosting=shrink_boosting(he_recipe.scale_estimator.boosting),
        ),
    )
    monkeypatch.setitem(fit.RECIPES, "he", recipe)


@pytest.mark.slow
def test_training_is_deterministic_per_seed_and_model_detects_nuclei(
    small_recipe, labeled_directory, tmp_path
):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        argv = [
            "train",
            labeled_directory,
            "--recipe",
            "he",
            "--out",
            tmp_path / name,
            "--seed",
            seed,
        ]
        assert main([*map(str, argv), "--credit", "drawn"]) == 0
    first_content, same_seed_content, other_seed_content = (
        (tmp_path / name).read_bytes() for name in "abc"
    )
    assert first_content == same_seed_content
    assert first_content[-2000:] != other_seed_content[-2000:]
    model = greenseg.load(tmp_path / "a")
    rgb, truth = draw_tile(seed=9)
    assert model.card["training_objects"] == 90 and model.card["data_credit"] == "drawn"
    assert compute_scores(truth, model.segment(rgb, 0.25).labels)["pq"] > 0.7


@pytest.mark.parametrize(("recipe", "rejected_indices"), [("he", "1"), ("fluo", "02")])
def test_each_modality_mismatch_is_reported_before_training(
    labeled_directory, tmp_path, capsys, recipe, rejected_indices
):
    directory = shutil.copytree(labeled_directory, tmp_path / "data")
    Image.open(path := directory / "images/tile 1.png").convert("L").save(path)
    assert main(["train", str(directory), "--recipe", recipe, "--out", str(tmp_path / "m")]) == 1
    lines = capsys.readouterr().err.splitlines()
    for index in rejected_indices:
        assert any(f"images/tile {index}.png: the image" in line for line in lines)


def test_unknown_recipe_is_usage_error(labeled_directory, capsys):
    assert main(["train", str(labeled_directory), "--recipe", "eh"]) == 2
    assert "expected he, he-fast" in capsys.readouterr().err


def test_evaluate_reports_per_image_and_mean_scores(he, labeled_directory, capsys):
    assert main(["evaluate", str(labeled_directory), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    rgb, truth = draw_tile(256, 256, nuclei=30, seed=1)
    assert report["per_image"][1] == {"input": "tile 1.png"} | compute_scores(
        truth, he.segment(rgb).labels
    )
    assert report["pq"] == pytest.approx(np.mean([row["pq"] for row in report["per_image"]]))
    assert main(["evaluate", str(labeled_directory)]) == 0
    assert f"{report['pq']:.4f}  mean of 3" in capsys.readouterr().out


def test_binary_mask_is_split_into_components_with_notice(labeled_directory, tmp_path, capsys):
    main(["evaluate", str(labeled_directory)])
    instance_label_output = capsys.readouterr().out
    directory = shutil.copytree(labeled_directory, tmp_path / "data")
    path = directory / "labels/tile 0.png"
    Image.fromarray(np.asarray(Image.open(path)) > 0).save(path)
    main(["evaluate", str(directory)])
    stdout, stderr = capsys.readouterr()
    assert stdout == instance_label_output and "binary mask; its 30 connected components" in stderr


@pytest.mark.parametrize("command", ["train", "evaluate"])
@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda label_directory: shutil.rmtree(label_directory), "no labels/ subdirectory"),
        (
            lambda label_directory: (label_directory / "tile 1.png").unlink(),
            "same name for tile 1.png",
        ),
        (
            lambda label_directory: Image.new("L", (9, 9)).save(label_directory / "tile 1.png"),
            "(9, 9), but the image",
        ),
        (
            lambda label_directory: Image.new("RGB", (256, 256), "red").save(
                label_directory / "tile 1.png"
            ),
            "in colour",
        ),
    ],
)
def test_invalid_dataset_prints_one_error_line(
    labeled_directory, tmp_path, monkeypatch, capsys, command, corrupt, message
):
    monkeypatch.chdir(tmp_path)
    corrupt(shutil.copytree(labeled_directory, tmp_path / "data") / "labels")
    assert main([command, "data"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not list(tmp_path.glob("*.gsm"))
