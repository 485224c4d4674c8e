import json
from pathlib import Path

import numpy as np
import pytest
import shapely
import tifffile
from scipy import ndimage
from skimage.measure import regionprops
from skimage.segmentation import clear_border, expand_labels

import greenseg
from greenseg.synthetic import draw_cells, draw_immunostain

CHANNEL_NAMES = ["DAPI", "GFP", "=p65, total"]


@pytest.fixture(scope="module")
def cell_image():
    return draw_cells(nuclei=70)[0][15:-15, 15:-15]


@pytest.mark.parametrize(
    "convert", [np.asarray, lambda p: (p // 10).astype("u1"), lambda p: p.astype("f4") / 7 - 30]
)
def test_nucleus_and_ring_measurements_match_scikit_image(fluo, cell_image, convert):
    pixels = convert(cell_image)
    result = fluo.segment(pixels, diameter_px=22, channel=0, ring=5.5, channel_names=CHANNEL_NAMES)
    table = result.measurements
    rings = np.where(result.labels == 0, result.cell_labels, 0)
    for labels, column_template in ((result.labels, "{}_intensity_{}"), (rings, "ring_{}_{}")):
        for region in regionprops(labels, pixels):
            values = region.image_intensity[region.image].astype(float)
            for statistic, expected in (
                ("mean", values.mean(axis=0)),
                ("median", np.median(values, axis=0)),
                ("std", values.std(axis=0)),
                ("max", values.max(axis=0)),
                ("integrated", values.sum(axis=0)),
            ):
                actual = [
                    table[column_template.format(statistic, name)][region.label - 1]
                    for name in CHANNEL_NAMES
                ]
                np.testing.assert_allclose(actual, expected, 1e-9, 1e-7)
    np.testing.assert_array_equal(table["mean_intensity_1"], table["mean_intensity_GFP"])
    np.testing.assert_array_equal(table["ring_area_px"], np.bincount(rings.ravel())[1:])
    is_interior = np.isin(table["id"], clear_border(result.labels))
    assert 0 < is_interior.sum() < result.count and (table["touches_border"] != is_interior).all()


@pytest.mark.parametrize("width", [1, 4, 12.5, 40])
def test_ring_ends_halfway_to_each_neighbor(fluo, cell_image, width):
    result = fluo.segment(cell_image[..., 0], diameter_px=22, ring=width)
    expected = expand_labels(result.labels, width)
    actual = result.cell_labels
    assert np.mean((expected > 0) != (actual > 0)) < 2e-4
    nearest_distance = ndimage.distance_transform_edt(result.labels == 0)
    # Labels differ only at distance ties.
    for object_id in np.unique(actual[actual != expected])[1:12]:
        object_distance = ndimage.distance_transform_edt(result.labels != object_id)
        np.testing.assert_allclose(
            object_distance[actual == object_id], nearest_distance[actual == object_id]
        )
    assert all(
        shapely.Polygon(contours[0], contours[1:]).is_valid for contours in result.cell_outlines
    )


def test_background_ratios_and_positive_fraction_match_ground_truth(fluo):
    background_ramp = np.linspace(0, 1, 384)[:, None, None] * [0, 400, 0]
    pixels = draw_cells(positive_fraction=0.3, nuclear_ratio=2.5)[0] + background_ramp
    result = fluo.segment(
        pixels, channel=0, ring=6, positive="gfp>1200", channel_names=CHANNEL_NAMES
    )
    table = result.measurements
    assert result.summary["positive_percent"] == 30
    np.testing.assert_allclose(table["background_GFP"], 200 + 400 * table["y_px"] / 384, atol=75)
    assert np.median(table[f"ratio_{CHANNEL_NAMES[2]}"]) == pytest.approx(2.5, rel=0.07)
    assert np.median(table[f"net_ratio_{CHANNEL_NAMES[2]}"]) == pytest.approx(1300 / 400, rel=0.1)
    for rule, percent in ((f"ratio_{CHANNEL_NAMES[2]}>2", 100), ("ratio_2>3", 0), ("1>1200", 30)):
        rule_result = fluo.segment(
            pixels, channel=0, ring=6, positive=rule, channel_names=CHANNEL_NAMES
        )
        assert rule_result.summary["positive_percent"] == percent
    for rule, message in (("RFP>1", "no single channel is named"), ("ratio_GFP>1", "not measured")):
        with pytest.raises(ValueError, match=message):
            fluo.segment(pixels, channel=0, positive=rule, channel_names=CHANNEL_NAMES)


def test_ring_width_in_micrometers_requires_pixel_size(fluo, cell_image):
    values_um, values_px = (
        fluo.segment(cell_image[..., 0], 0.5, ring=width).values for width in ("2um", 4)
    )
    np.testing.assert_array_equal(values_um, values_px)
    for ring, message in (
        ("2um", "needs the pixel size"),
        ("wide", "expected a width"),
        (101, "1 to 100"),
    ):
        with pytest.raises(ValueError, match=message):
            fluo.segment(cell_image[..., 0], ring=ring)


def test_ambiguous_channel_names_fall_back_to_indices(fluo, cell_image):
    names = fluo.segment(
        cell_image, channel=0, channel_names=["a", "a", "1"]
    ).measurements.dtype.names
    assert [name for name in names if "median" in name] == [
        f"median_intensity_{n}" for n in range(3)
    ]


def test_saturated_marker_is_flagged_and_empty_marker_is_not(fluo, cell_image):
    assert (
        fluo.segment(
            np.dstack([cell_image, 0 * cell_image[..., 0] + 300]), channel=0, axes="YXC"
        ).warnings
        == []
    )
    assert fluo.segment(cell_image.clip(0, [9000, 1023, 9000]), channel=0).warnings == ["saturated"]


def test_dab_is_measured_in_ring():
    table = greenseg.load("ihc").segment(draw_immunostain()[0], 0.25, ring=4).measurements
    positive_rows = table[table["positive"] > 0]
    assert len(positive_rows) > 15
    assert (positive_rows["ring_dab_od"] < positive_rows["dab_od"] / 3).all()


def test_slide_and_image_give_identical_rows_and_cells(run_command, write_slide, small_tile_size):
    pixels = draw_cells(760, 300)[0]
    tifffile.imwrite("image.tif", pixels, photometric="rgb")
    write_slide("slide.tif", pixels, [2], photometric="rgb")
    argv = "--model", "fluo", "--channel", "red", "--diameter", 22, "--pixel-size", 0.25
    argv += "--ring", "2um", "--positive", "green>1000", "--export", "csv,cells,geojson"
    assert run_command("run", "image.tif", "slide.tif", *argv)[0] == 0
    image, slide = (
        np.sort(
            np.genfromtxt(f"greenseg-out/{stem}.csv", delimiter=",", names=True),
            order=["y_px", "x_px"],
        )
        for stem in ("image", "slide")
    )
    for name in image.dtype.names[1:]:
        np.testing.assert_array_equal(slide[name], image[name], name)
    for stem in ("image", "slide"):
        areas = np.bincount(tifffile.imread(f"greenseg-out/{stem}.cells.tif").ravel())
        for feature in json.loads(Path(f"greenseg-out/{stem}.geojson").read_text())["features"]:
            cell, nucleus = (
                shapely.geometry.shape(feature[k]) for k in ("geometry", "nucleusGeometry")
            )
            measurements = feature["properties"]["measurements"]
            assert (
                cell.area
                == areas[measurements["id"]]
                == measurements["area_px"] + measurements["ring_area_px"]
            )
            assert cell.contains(nucleus) and feature["properties"]["objectType"] == "cell"
