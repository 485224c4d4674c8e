"""The scale, which is the only estimate made from the full image, is accurate and stable."""

import io
import json

import numpy as np
import pytest
import tifffile
from PIL import Image

import greenseg
from greenseg.io.image_file import read_image
from greenseg.synthetic import draw_field, draw_tile


def resize_image(rgb, factor):
    size = [round(side * factor) for side in rgb.shape[1::-1]]
    return np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.LANCZOS))


@pytest.mark.parametrize("factor", [0.25, 0.35, 0.5, 1, 1.5, 2.5])
def test_scale_is_estimated_at_any_magnification(he_model, factor):
    rgb, truth = draw_tile(640, 640, 160)
    result = he_model.segment(resize_image(rgb, factor))
    assert result.count == pytest.approx(truth.max(), rel=0.03)
    assert abs(np.log2(result.assumed_pixel_size_um * factor / 0.25)) < 0.4
    assert result.warnings == [] and result.pixel_size_um is None


@pytest.mark.slow
@pytest.mark.parametrize("factor", [1, 0.5, 0.25])
@pytest.mark.parametrize("side", [512, 1000])
def test_scale_error_on_real_tissue_is_within_half_an_octave(
    he_model, data_directory, factor, side
):
    errors = []
    for path in sorted((data_directory / "monuseg/test/images").iterdir()):
        result = he_model.segment(resize_image(read_image(path).pixels[:side, :side], factor))
        errors.append(abs(np.log2(result.assumed_pixel_size_um * factor / 0.25)))
    assert np.median(errors) < 0.25 and np.mean(np.array(errors) < 0.51) > 0.9


def test_tissue_core_count_is_similar_without_pixel_size(he_model, data_directory):
    rgb = read_image(data_directory / "files/HE_example.tif").pixels
    assert he_model.segment(rgb).count == pytest.approx(he_model.segment(rgb, 0.5).count, rel=0.1)


def round_trip_jpeg(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=95)
    return np.asarray(Image.open(file))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "split", "tolerance"),
    [
        ("he", "monuseg/test", 0.1),
        ("he", "consep/test", 0.15),
        # These images have a few dozen faint nuclei, many of them near the detection threshold.
        ("he", "tnbc/all", 0.25),
        ("fluo", "kromp/test", 0.15),
    ],
)
def test_count_is_stable_under_small_perturbations(data_directory, name, split, tolerance):
    model = greenseg.load(name)
    for path in sorted((data_directory / split / "images").iterdir())[::4]:
        pixels = read_image(path).pixels.squeeze()
        if (count := model.segment(pixels).count) >= 30:
            for perturbed in (round_trip_jpeg(pixels), pixels[1:, 1:], pixels[:, ::-1]):
                assert model.segment(perturbed).count == pytest.approx(count, rel=tolerance), path


@pytest.mark.parametrize(
    ("name", "draw_image", "scale_options"),
    [("he", draw_tile, {"pixel_size_um": 0.25}), ("fluo", draw_field, {"diameter_px": 30})],
)
def test_crop_aligned_to_working_grid_matches_full_image(name, draw_image, scale_options):
    model = greenseg.load(name)
    start = 128
    inset = 2 * model.core.receptive_field_radius + 40
    side = start + 2 * inset + 300
    pixels = draw_image(side, side, side * side // 2500)[0].copy()
    pixels[: start - 20] //= 4  # The rows outside the crop get different statistics.
    full_labels = model.segment(pixels, **scale_options).labels[start:, start:][inset:, inset:]
    crop_labels = model.segment(pixels[start:, start:], **scale_options).labels[inset:, inset:]
    pairs = np.unique(full_labels.astype(np.int64) << 32 | crop_labels)
    assert len(pairs) == len(np.unique(full_labels)) == len(np.unique(crop_labels)) > 100


def test_magnification_is_a_prior_and_does_not_set_pixel_size(he, run_command):
    background = np.full((300, 300, 3), 240, np.uint8)
    assert he.segment(background, magnification=10).assumed_pixel_size_um == pytest.approx(
        1, rel=0.05
    )
    for name, pixels in (("glass.svs", background), ("tissue.svs", draw_tile()[0])):
        header = "Aperio Image Library\n300x300|AppMag = 20"
        tifffile.imwrite(name, pixels, tile=(128, 128), description=header, metadata=None)
    empty_record, mislabeled_record = map(
        json.loads, run_command("run", "glass.svs", "tissue.svs", "--json")[1]
    )
    assert empty_record["assumed_pixel_size_um"] == pytest.approx(0.5, rel=0.05)
    assert empty_record["pixel_size_um"] is None and mislabeled_record["count"] == 70


def test_known_pixel_size_excludes_implausible_diameters(fluo):
    small = draw_field(1200, 1200, 900)[0][::3, ::3]
    large = draw_field(134, 200, 9)[0]
    combined = np.hstack([small, large.repeat(3, axis=0).repeat(3, axis=1)[:400]])
    assert fluo.segment(combined, pixel_size_um=0.15).assumed_diameter_px > 40
    assert fluo.segment(combined, pixel_size_um=1.3).assumed_diameter_px < 12
