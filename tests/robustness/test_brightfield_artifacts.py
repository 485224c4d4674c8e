"""An artifact in a bright-field image affects only the nuclei that it covers."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import greenseg
from greenseg.evaluate.metrics import compute_scores
from greenseg.synthetic import draw_tile

SIDE = 512
Y, X = np.mgrid[0 : 1 : SIDE * 1j, 0 : 1 : SIDE * 1j]
RELEASED_MODEL = Path(__file__).parents[1] / "released/format-1/stains-outlines.gsm"


def convert_to_uint8(intensity):
    return intensity.round().clip(0, 255).astype(np.uint8)


def fade_stains(rgb):
    return convert_to_uint8(250 * (rgb / 250) ** 0.45)


def render_caption_mask(text):
    canvas = Image.new("L", (SIDE, SIDE))
    drawer = ImageDraw.Draw(canvas)
    drawer.text((20, 14), text, fill=255, font=ImageFont.load_default(26))
    drawer.rectangle((20, 50, 130, 56), fill=255)
    return np.asarray(canvas) > 100


def add_caption(rgb):
    artifact_mask = render_caption_mask("Case 80, 25 um")
    return np.where(artifact_mask[..., None], 0, rgb).astype(np.uint8), artifact_mask


def make_ink_artifact(color):
    def add_ink(rgb):
        artifact_mask = np.abs(np.hypot(X - 1, Y - 1) - 0.4) < 0.06
        return convert_to_uint8(rgb * np.where(artifact_mask[..., None], color, 1)), artifact_mask

    return add_ink


def add_eyepiece_vignette(rgb):
    radius = np.hypot(X - 0.47, Y - 0.52)
    illumination = ((0.45 - radius) * 60).clip(0.03, 1) * (1 - 1.5 * radius**2)
    return convert_to_uint8(rgb * illumination[..., None] * (0.9, 0.95, 1)), radius > 0.43


def make_margin_artifact(value):
    return lambda rgb: (np.where(X[..., None] > 0.6, value, rgb).astype(np.uint8), X > 0.6)


def add_uneven_illumination(rgb):
    return convert_to_uint8(rgb * (1 - 0.55 * X * Y)[..., None]), X > 0.995


ARTIFACTS = {
    "caption": add_caption,
    "blue pen": make_ink_artifact((0.1, 0.3, 0.7)),
    "green pen": make_ink_artifact((0.2, 0.6, 0.3)),
    "black pen": make_ink_artifact((0.1, 0.1, 0.1)),
    "eyepiece": add_eyepiece_vignette,
    "black margin": make_margin_artifact(0),
    "white margin": make_margin_artifact(255),
    "uneven light": add_uneven_illumination,
}


def compute_f1_outside_artifact(add_artifact, model, rgb):
    degraded, artifact_mask = add_artifact(rgb)
    near_artifact = ndimage.distance_transform_edt(~artifact_mask) < 16
    before, after = (model.segment(image).labels for image in (rgb, degraded))
    distant_labels = [
        labels * ~np.isin(labels, labels[near_artifact]) for labels in (before, after)
    ]
    assert len(np.unique(distant_labels[0])) > 20
    return compute_scores(*distant_labels)["f1"]


@pytest.fixture(scope="module")
def pale_tile():
    return fade_stains(draw_tile(SIDE, SIDE, 110, seed=3)[0])


@pytest.mark.parametrize("artifact", ARTIFACTS)
def test_nuclei_outside_artifact_are_preserved_in_pale_synthetic_image(
    he_model, pale_tile, artifact
):
    assert compute_f1_outside_artifact(ARTIFACTS[artifact], he_model, pale_tile) > 0.96


@pytest.mark.parametrize("artifact", ARTIFACTS)
def test_nuclei_outside_artifact_are_preserved_in_pale_tissue(he_model, real_tile, artifact):
    assert (
        compute_f1_outside_artifact(
            ARTIFACTS[artifact], he_model, fade_stains(real_tile[:SIDE, :SIDE])
        )
        > 0.8
    )


@pytest.mark.parametrize(
    "artifact", ["caption", "blue pen", "green pen", "black pen", "black margin"]
)
@pytest.mark.parametrize("name", ["nsgusl", RELEASED_MODEL], ids=["nsgusl", "released"])
def test_stain_estimation_excludes_artifacts(pale_tile, name, artifact):
    assert compute_f1_outside_artifact(ARTIFACTS[artifact], greenseg.load(name), pale_tile) > 0.9


@pytest.mark.parametrize("name", ["he", "nsgusl"])
@pytest.mark.parametrize(
    ("max_value", "dtype"), [(1023, "u2"), (4095, "u2"), (255, "u2"), (1, "f4")]
)
def test_stuck_pixels_do_not_change_estimated_bit_depth(tile, name, max_value, dtype):
    model = greenseg.load(name)
    rescaled = (tile * (max_value / 255) + (0.5 if max_value > 1 else 0.0)).astype(dtype)
    rescaled[0, :3] = 65535
    assert compute_scores(model.segment(tile).labels, model.segment(rescaled).labels)["pq"] > 0.99


def draw_background(rng):
    return rng.normal(240, 2, (SIDE, SIDE, 3))


def draw_dust(rng):
    specks = np.zeros((SIDE, SIDE))
    specks[tuple(rng.integers(SIDE, size=(2, 25)))] = rng.uniform(0.3, 1, 25)
    shadows = sum(ndimage.gaussian_filter(specks, size) * 2 * size**2 for size in (3, 7))
    return convert_to_uint8(draw_background(rng) * (1 - shadows[..., None]))


def draw_extracellular_matrix(rng):
    correlated_noise = ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE, 1)), (2, 3, 0))
    return convert_to_uint8(
        draw_background(rng)
        * np.exp(-(0.7 + 0.15 * correlated_noise / correlated_noise.std()) * (0.2, 0.85, 0.45))
    )


def draw_dim_jpeg(rng):
    noisy = convert_to_uint8(draw_background(rng) / 5 + rng.normal(0, 5, (SIDE, SIDE, 3)))
    Image.fromarray(noisy).save(file := io.BytesIO(), "JPEG", quality=50)
    return np.asarray(Image.open(file))


@pytest.mark.parametrize("draw_image", [draw_dust, draw_extracellular_matrix, draw_dim_jpeg])
def test_dust_matrix_and_noise_are_not_detected(he_model, rng, draw_image):
    assert he_model.segment(draw_image(rng)).count <= 1


@pytest.mark.parametrize("artifact", ARTIFACTS)
def test_artifact_on_background_is_not_detected(he_model, rng, artifact):
    assert (
        he_model.segment(ARTIFACTS[artifact](convert_to_uint8(draw_background(rng)))[0]).count <= 1
    )
