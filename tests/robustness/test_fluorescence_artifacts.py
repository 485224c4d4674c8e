"""Debris, captions and processing cause no false positives or negatives in fluorescence."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import greenseg
from greenseg.evaluate.metrics import compute_scores
from greenseg.io.image_file import read_image
from greenseg.synthetic import draw_field

SIDE = 512
Y, X = np.mgrid[0 : 1 : SIDE * 1j, 0 : 1 : SIDE * 1j]
RELEASED_MODEL = Path(__file__).parents[1] / "released/format-1/fluorescence-outlines.gsm"


def add_caption(intensity):
    canvas = Image.new("L", (SIDE, SIDE))
    drawer = ImageDraw.Draw(canvas)
    drawer.text((20, 14), "DAPI, 20 um", fill=255, font=ImageFont.load_default(24))
    drawer.rectangle((20, 46, 120, 51), fill=255)
    artifact_mask = np.asarray(canvas) > 100
    return np.where(artifact_mask, 4095, intensity), artifact_mask


def add_debris(intensity):
    artifact_mask = np.hypot(X - 0.7, (Y - 0.6) * 1.4) < 0.07
    return intensity + 60_000 * ndimage.gaussian_filter(artifact_mask * 1.0, 1.2), artifact_mask


def add_bright_border(intensity):
    artifact_mask = np.maximum(np.abs(X - 0.5), np.abs(Y - 0.5)) > 0.495
    return np.where(artifact_mask, 4095, intensity), artifact_mask


def add_haze(intensity):
    return intensity + 700 * (1 + np.sin(9 * X) * np.cos(7 * Y)), X > 0.999


def subtract_background(intensity):
    smoothed = ndimage.gaussian_filter(intensity * 1.0, 1.5)
    return (smoothed - np.median(smoothed)).clip(0), X > 0.999


ARTIFACTS = [add_caption, add_debris, add_bright_border, add_haze, subtract_background]


@pytest.fixture(scope="module")
def synthetic_field():
    return draw_field(SIDE, SIDE, 60, seed=4)


def compute_f1_outside_artifact(add_artifact, model, intensity, truth):
    degraded, artifact_mask = add_artifact(intensity)
    near_artifact = ndimage.distance_transform_edt(~artifact_mask) < 16
    predicted = model.segment(degraded).labels
    return compute_scores(
        *(labels * ~np.isin(labels, labels[near_artifact]) for labels in (truth, predicted))
    )["f1"]


@pytest.mark.parametrize("add_artifact", ARTIFACTS)
def test_nuclei_outside_artifact_are_preserved(fluo, synthetic_field, add_artifact):
    assert compute_f1_outside_artifact(add_artifact, fluo, *synthetic_field) > 0.96


@pytest.mark.parametrize("name", ["neuronalg", RELEASED_MODEL], ids=["neuronalg", "released"])
def test_global_normalization_excludes_debris(synthetic_field, name):
    assert compute_f1_outside_artifact(add_debris, greenseg.load(name), *synthetic_field) > 0.9


def add_field_stop(intensity):
    return np.where(np.hypot(X - 0.5, Y - 0.5) < 0.42, intensity, intensity // 30), None


def clip_and_median_filter(intensity):
    return ndimage.median_filter((intensity - 300).clip(0), 5), None


@pytest.mark.parametrize(
    "add_artifact",
    [
        add_caption,
        add_bright_border,
        add_haze,
        subtract_background,
        add_field_stop,
        clip_and_median_filter,
    ],
)
def test_artifact_in_empty_image_is_not_detected(fluo, rng, add_artifact):
    result = fluo.segment(add_artifact(rng.poisson(300, (SIDE, SIDE)))[0])
    assert result.count <= (2 if result.warnings else 0)


@pytest.mark.parametrize(
    "convert",
    [
        lambda intensity: intensity.astype(np.uint16),
        lambda intensity: intensity.astype(np.uint16) * 256,
        lambda intensity: intensity.astype(np.int32),
        lambda intensity: intensity.astype(np.float32) / 256,
        lambda intensity: intensity * 2.0**-30,
    ],
)
def test_labels_are_independent_of_dtype_and_intensity_scale(fluo, synthetic_field, convert):
    intensity = (synthetic_field[0] // 12).astype(np.uint8)
    assert (
        compute_scores(fluo.segment(intensity).labels, fluo.segment(convert(intensity)).labels)[
            "pq"
        ]
        > 0.995
    )


def test_two_nucleus_sizes_in_one_image_are_both_detected(fluo):
    small = draw_field(400, 300, 40)
    large = draw_field(200, 200, 14, seed=1)
    intensity = np.hstack([small[0], ndimage.zoom(large[0], 2, order=1)])
    truth = np.hstack(
        [small[1], ndimage.zoom(np.where(large[1] > 0, large[1] + 99, 0), 2, order=0)]
    )
    assert compute_scores(truth, fluo.segment(intensity).labels)["f1"] > 0.95


@pytest.mark.slow
def test_crowded_tissue_is_not_classified_as_background(fluo, data_directory):
    for path in sorted((data_directory / "intestine").glob("*/images/*")):
        truth = read_image(path.parents[1] / "labels" / f"{path.stem}.png").pixels
        assert 4 * fluo.segment(read_image(path).pixels).count >= len(np.unique(truth)) - 1, path


@pytest.mark.slow
def test_single_debris_particle_does_not_determine_scale_of_faint_tissue(fluo, data_directory):
    for path in sorted((data_directory / "intestine/train/images").iterdir())[::4]:
        intensity = read_image(path).pixels.squeeze()[:SIDE, :SIDE]
        debris = add_debris(0 * X)[0][: len(intensity), : intensity.shape[1]] / 5
        assert fluo.segment(intensity + debris).count > 0.6 * fluo.segment(intensity).count, path


def test_textured_background_is_not_detected(fluo, data_directory):
    embryo = read_image(data_directory / "files/DrosophilaEmbryo_GFPHistone_0000.tif").pixels
    assert 4 <= fluo.segment(embryo).count <= 6
