"""Vendor formats, which need the `formats` extra."""

import sys
from pathlib import Path

import nd2
import numpy as np
import pytest
import zarr
from liffile import LifFile
from pylibCZIrw import czi

from greenseg.box import Box
from greenseg.io.image_file import ImageFile, read_image


@pytest.mark.parametrize(
    ("name", "expected_scenes", "size_um"),
    [
        ("xyz__multiple_images.czi", [({"z": 2}, (251, 251), 1)] * 2, 0.19564),
        ("cluster.nd2", [({"t": 3, "z": 10}, (38, 31), 2)], 0.16781),
        (
            "wavelength-sweep.lif",
            [({}, (64, 64), 20), ({}, (64, 64), 15), ({"t": 2, "z": 11}, (64, 64), 10)],
            0.10481,
        ),
        ("9987_B02.TIF", [({}, (256, 256), 1)], 1.3672),
    ],
)
def test_real_files_have_expected_axes_sizes_and_channels(
    data_directory, name, expected_scenes, size_um
):
    scenes = ImageFile(data_directory / "files" / name).scenes
    assert [
        (scene.axis_sizes, scene.header.levels[1][2:], scene.header.channel_count)
        for scene in scenes
    ] == expected_scenes
    assert scenes[0].header.pixel_size_um == pytest.approx((size_um, size_um), rel=1e-4)


def test_real_plane_matches_slice_of_vendor_library_array(data_directory):
    image = read_image(path := data_directory / "files/cluster.nd2", 23)
    assert image.position == {"t": 2, "z": 3}
    assert image.header.channel_names == ("5-FAM/pH 9.0", "FM 4-64/2% CHAPS")
    np.testing.assert_array_equal(image.pixels, np.moveaxis(nd2.imread(path)[2, 3], 0, 2))

    image = read_image(path := data_directory / "files/wavelength-sweep.lif", 2 + 11 + 4)
    assert image.position == {"scene": 2, "t": 1, "z": 4}
    assert image.header.channel_names[:2] == ("550", "555")
    with LifFile(path) as file:
        expected = file.images[2].asarray()[1, :, 4]
    np.testing.assert_array_equal(image.pixels, np.moveaxis(expected, 0, 2))


def test_czi_scenes_mosaics_and_channel_names_are_read(segment_files, field_images):
    with czi.create_czi("a.czi") as file:
        for scene in range(2):
            for channel in range(2):
                for x in (0, 100):
                    mosaic_tile = np.ascontiguousarray(
                        field_images[2 * scene + channel, :, x : x + 100, None]
                    )
                    file.write(mosaic_tile, (500 * scene + x, -30), {"C": channel}, scene=scene)
        file.write_metadata(channel_names={0: "EGFP", 1: "DAPI"}, scale_x=3e-7, scale_y=3e-7)
    keys = ("count", "scene", "pixel_size_um")
    assert segment_files(".", "--plane", "all", keys=keys) == [
        (5, 0, pytest.approx(0.3)),
        (7, 1, pytest.approx(0.3)),
    ]


def test_bgr_czi_is_read_as_rgb_with_white_gaps(tile, tmp_path):
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for x in (0, 300):
            file.write(np.ascontiguousarray(tile[..., ::-1]), (x, 0))
    pixels = read_image(tmp_path / "a.czi").pixels
    np.testing.assert_array_equal(pixels[:, 300:], tile)
    assert pixels[:, 260:300].min() == 255


def write_zarr(group, pixels, version):
    axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "yx"]
    levels = []
    for downsample in (1, 2):
        group.create_array(
            str(downsample), data=pixels[..., ::downsample, ::downsample], chunks=(1, 1, 64, 64)
        )
        scale = {"type": "scale", "scale": [1, 1, 300 * downsample, 300 * downsample]}
        levels.append({"path": str(downsample), "coordinateTransformations": [scale]})
    metadata = {"multiscales": [{"axes": axes, "datasets": levels}]}
    metadata["omero"] = {"channels": [{"label": "Tubulin"}, {"label": "DAPI"}]}
    group.attrs.update({"ome": metadata} if version == 3 else metadata)


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr_image_and_plate_are_read(segment_files, field_images, version):
    stack = field_images.reshape(3, 2, 160, 200)
    write_zarr(zarr.create_group("a.zarr", zarr_format=version), stack, version)
    keys = ("count", "t", "pixel_size_um")
    expected = [(5 + 2 * t, t, pytest.approx(0.3)) for t in range(3)]
    assert segment_files(".", "--plane", "all", keys=keys) == expected
    cropped = read_image(Path("a.zarr"), 1).read(2, Box(5, 7, 30, 20))
    np.testing.assert_array_equal(cropped[..., 1], field_images[3, 14:54:2, 10:70:2])

    row = zarr.create_group("plate.zarr", zarr_format=version).create_group("A")
    for column, well in (("10", stack[2:]), ("2", stack[:1])):
        write_zarr(row.create_group(column).create_group("0"), well, version)
    assert segment_files("plate.zarr", "--plane", "all") == [5, 9]


@pytest.mark.parametrize("signature", [b"ZISRAWFILE", b"\xda\xce\xbe\x0a", b"\x70\0\0\0"])
def test_corrupt_file_reports_one_error_line(run_command, signature):
    Path("a.czi").write_bytes(signature + bytes(600))
    status, _, (line,) = run_command("run", "a.czi")
    assert status == 1 and "truncated or corrupt" in line


def test_missing_dependency_error_names_formats_extra(segment_files, monkeypatch):
    monkeypatch.setitem(sys.modules, "nd2", None)
    monkeypatch.delitem(sys.modules, "greenseg.io.readers.nikon", raising=False)
    Path("a.nd2").write_bytes(b"\xda\xce\xbe\x0a")
    assert "its 'formats' extra" in segment_files(".")
