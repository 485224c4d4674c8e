"""Tests confidence scores, quality warnings and forced segmentation of a rejected image."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from greenseg.io.image_file import read_image
from greenseg.synthetic import draw_field, draw_tile


def test_clean_image_has_high_confidence_and_no_warnings(model, synthetic_image):
    result = model.segment(synthetic_image)
    confidence = result.measurements["confidence"]
    assert result.warnings == [] and np.median(confidence) > 0.5
    assert confidence.min() > 0 and confidence.max() <= 1


def test_high_confidence_nuclei_overlap_ground_truth_more(he, data_directory):
    path = min((data_directory / "monuseg/test/images").iterdir())
    truth = read_image(path.parents[1] / "labels" / f"{path.stem}.png").pixels.squeeze()
    result = he.segment(read_image(path).pixels)
    overlap_fractions = ndimage.mean(truth > 0, result.labels, result.measurements["id"])
    low_confidence, _, high_confidence = np.array_split(
        overlap_fractions[np.argsort(result.measurements["confidence"])], 3
    )
    assert high_confidence.mean() > low_confidence.mean() + 0.1


def test_blurred_image_gets_out_of_focus_warning(he, fluo):
    for model, pixels, scale_options in (
        (he, draw_tile()[0], {"pixel_size_um": 0.25}),
        (fluo, draw_field()[0], {"diameter_px": 24}),
    ):
        blurred = ndimage.gaussian_filter(pixels, 6, axes=(0, 1))
        assert "out of focus" in model.segment(blurred, **scale_options).warnings


def test_overexposed_image_gets_saturated_warning(he, fluo):
    assert "saturated" in he.segment((draw_tile()[0] * 1.7).clip(0, 255).astype("u1")).warnings
    assert "saturated" in fluo.segment(draw_field()[0].clip(0, 900)).warnings


def test_mixed_magnifications_get_uncertain_scale_warning(he):
    fine = draw_tile(500, 500, 110)[0]
    coarse = draw_tile(2000, 2000, 1760)[0]
    combined = np.hstack([fine, Image.fromarray(coarse).reduce(4)])
    assert "uncertain scale" in he.segment(combined).warnings
    assert he.segment(combined, 0.25).warnings == []


def test_force_overrides_rejection_and_warning_appears_in_every_output(he, tile, run_command):
    gray = tile[..., 0]
    with pytest.raises(ValueError, match="grey"):
        he.segment(gray)
    assert "unsuitable image" in he.segment(np.dstack([gray] * 3), force=True).warnings

    Image.fromarray(gray).convert("RGB").save("grey.png")
    Image.fromarray(tile).save("tile.png")
    assert run_command("run", "grey.png")[0] == 1
    status, _, lines = run_command("run", "grey.png", "tile.png", "--force")
    assert status == 0 and "WARNING: unsuitable image" in lines[0] and "WARNING" not in lines[1]
    with Path("greenseg-out/summary.csv").open(encoding="utf-8-sig") as file:
        forced_warnings, clean_warnings = (row["warnings"] for row in csv.DictReader(file))
    assert forced_warnings.startswith("unsuitable image") and clean_warnings == ""
    (line,) = run_command("run", "grey.png", "--force", "--json")[1]
    assert json.loads(line)["warnings"][0] == "unsuitable image"
