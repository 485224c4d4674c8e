"""Accuracy regression tests. Each minimum is slightly below the documented score."""

import json
import subprocess
import sys

import pytest

from greenseg.cli.main import main

MIN_SCORES = {
    ("he", "monuseg/test"): {"aji": 0.64, "pq": 0.633, "dice": 0.80},
    ("he-fast", "monuseg/test"): {"aji": 0.632, "pq": 0.628, "dice": 0.80},
    ("he", "tnbc/all"): {"aji": 0.58, "pq": 0.575},
    ("he-fast", "tnbc/all"): {"aji": 0.575, "pq": 0.57},
    ("he", "consep/test"): {"aji": 0.455, "pq": 0.435},
    ("ihc", "epcam/test"): {"pq": 0.55},
    ("nsgusl", "monuseg/test"): {"aji": 0.60, "dice": 0.79},
    ("nsgusl", "tnbc/all"): {"aji": 0.46, "dice": 0.69},
    ("fluo", "kromp/test"): {"pq": 0.79},
    ("fluo", "dsb2018/test"): {"pq": 0.77},
    ("fluo", "bitdepth/test"): {"pq": 0.62},
    ("fluo", "intestine/test"): {"pq": 0.46},
    ("fluo", "nucleusseg/train"): {"pq": 0.745},
    ("neuronalg", "kromp/test"): {"iou": 0.82},
    ("medsaab", "ddti/test"): {"dice": 0.48},
    ("thyroid", "ddti/test"): {"dice": 0.66},
}
CROSS_CHECKED_CASES = {("he", "monuseg/test"), ("fluo", "bitdepth/test"), ("thyroid", "ddti/test")}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "split"), MIN_SCORES)
def test_held_out_scores_reach_minimum_and_match_independent_scorer(
    data_directory, name, split, tmp_path, capsys
):
    directory = data_directory / split
    assert main(["evaluate", str(directory), "--model", name, "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    for metric, min_score in MIN_SCORES[name, split].items():
        assert scores[metric] >= min_score, metric

    if (name, split) not in CROSS_CHECKED_CASES:
        return
    scorer = data_directory.parent / "score.py"
    if not scorer.exists():
        pytest.skip("the scores pass; the cross-check needs score.py next to the data directory")
    main(
        [
            "run",
            str(directory / "images"),
            "--model",
            name,
            "--out",
            str(tmp_path),
            "--export",
            "labels",
        ]
    )
    reference_scores = json.loads(
        subprocess.check_output([sys.executable, scorer, tmp_path, directory / "labels"])
    )
    # The independent scorer treats a mask with two nodules as one object.
    for metric in ("images", "dice", "iou", *(() if "ddti" in split else ("aji", "f1", "pq"))):
        assert scores[metric] == pytest.approx(reference_scores[metric], abs=1e-4)


def test_false_positive_rate_on_healthy_frames_is_low(data_directory, capsys):
    assert (
        main(
            [
                "evaluate",
                str(data_directory / "thyroid-glands/test"),
                "--model",
                "thyroid",
                "--json",
            ]
        )
        == 0
    )
    # The Dice score of a healthy frame is 1 for an empty prediction and 0 otherwise.
    assert json.loads(capsys.readouterr().out)["dice"] >= 0.8
