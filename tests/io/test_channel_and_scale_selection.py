"""Selection of the channel and pixel size from a file's metadata, and of axes by the caller."""

import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from greenseg.channels import find_channel_index


@pytest.mark.parametrize(
    ("names", "requested_channel", "expected_index"),
    [
        (("DNA-PKcs", "405"), None, None),
        (("Nucleolin", "H2BK5ac", "anti-DNA"), None, None),
        (("Nucleophosmin", "ch2_DAPI"), None, 1),
        (("Hoechst33342", "dsDNA"), None, 0),
        (("GFP", "DNA 1"), None, 1),
        (("DAPI", "H2B-mCherry"), None, None),
        (("488", "405"), 405, 1),
        (("1", "2"), 1, 1),
    ],
)
def test_channel_is_selected_by_name(names, requested_channel, expected_index):
    assert find_channel_index(requested_channel, names) == expected_index


def test_hot_pixels_do_not_affect_channel_selection(fluo, field_images, rng):
    empty_channel = rng.poisson(100, field_images[0].shape).astype(np.uint16)
    empty_channel[::40, ::40] = 65535
    assert fluo.segment(np.dstack([empty_channel, field_images[2] // 20]), axes="YXC").channel == 1
    two_channels = field_images[:2] // 20
    two_channels[:, 1, 1] = 65535
    with pytest.raises(ValueError, match="`channel`"):
        fluo.segment(two_channels)


def test_real_file_with_hot_pixels_requires_explicit_channel(segment_files, data_directory):
    path = data_directory / "files/xyc_16bit__membranes_nuclei_hot_pixel.tif"
    assert "--channel" in segment_files(path)
    assert 32 <= segment_files(path, "--channel", 1)[0] <= 44


def test_selected_channel_is_reported_and_empty_channel_is_measured(run_command, field_images):
    metadata = {"axes": "CYX", "Channel": {"Name": ["GFP", "DAPI", "Cy3", "Cy5"]}}
    for name in "ab":
        pixels = field_images[:4] * np.uint16([1, 1, 1, 0])[:, None, None]
        tifffile.imwrite(f"{name}.ome.tif", pixels, photometric="minisblack", metadata=metadata)
    assert "channel 1 (DAPI) of 4" in run_command("run", ".", "--model", "fluo")[2][0]
    rows = csv.DictReader(Path("greenseg-out/summary.csv").read_text("utf-8-sig").splitlines())
    assert [(row["channel"], row["channel_name"]) for row in rows] == [("1", "DAPI")] * 2
    assert "mean_intensity_3" in Path("greenseg-out/a.ome.csv").read_text()


def test_axes_argument_defines_array_layout(fluo, field_images, rng):
    assert fluo.segment(field_images, axes="CYX", channel=5).count == 9
    assert fluo.segment(field_images[None, :2].T, axes="XYCT", channel=1).labels.shape == (160, 200)
    z_stack = field_images[0] + rng.integers(60, size=(4, 160, 200))
    with pytest.raises(ValueError, match="4 planes along Z"):
        fluo.segment(z_stack, axes="ZYX")
    with pytest.raises(ValueError, match="4 channels"):
        fluo.segment(z_stack)
    with pytest.raises(ValueError, match="a letter for each"):
        fluo.segment(z_stack, axes="YX")


def test_nan_pixels_are_treated_as_background(fluo, he, field_images, tile):
    for model, image in ((fluo, field_images[3]), (he, tile / 255)):
        padding = ((0, 0), (0, 90), (0, 0))[: image.ndim]
        padded = np.pad(image.astype(float), padding, constant_values=np.nan)
        assert model.segment(padded).count == model.segment(image).count
    assert fluo.segment(np.full((50, 50), np.nan)).count == 0


def write_tiff_with_pixel_size(pixels, size_um):
    tifffile.imwrite("a.tif", pixels, resolution=(1e4 / size_um,) * 2, resolutionunit="CENTIMETER")


RECORD_KEYS = ("count", "pixel_size_um", "warnings")


@pytest.mark.parametrize("pitch_um", [3.45, 6.5])
def test_sensor_pitch_is_rejected_as_pixel_size_in_fluorescence(
    segment_files, field_images, pitch_um
):
    write_tiff_with_pixel_size(field_images[5], pitch_um)
    assert segment_files("a.tif", keys=RECORD_KEYS) == [(9, None, ["implausible pixel size"])]


@pytest.mark.parametrize("pitch_um", [1.55, 3.45])
def test_sensor_pitch_is_rejected_as_pixel_size_in_h_and_e(segment_files, he, real_tile, pitch_um):
    write_tiff_with_pixel_size(real_tile[:512, :512], pitch_um)
    expected_count = he.segment(real_tile[:512, :512]).count
    assert segment_files("a.tif", model="he", keys=RECORD_KEYS) == [
        (expected_count, None, ["implausible pixel size"])
    ]


@pytest.mark.parametrize("downsample", [5, 7, 10, 16, 32])
def test_correct_coarse_pixel_size_is_used_up_to_model_limit(segment_files, real_tile, downsample):
    write_tiff_with_pixel_size(
        np.asarray(Image.fromarray(real_tile).reduce(downsample)), downsample / 4
    )
    result = segment_files("a.tif", model="he", keys=("pixel_size_um",))
    assert (
        result == [pytest.approx(downsample / 4)]
        if downsample < 8
        else "needs at most 2 um" in result
    )
