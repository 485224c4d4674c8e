import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from greenseg.evaluate.metrics import compute_scores
from greenseg.io.image_file import read_image
from greenseg.pixels import convert_to_rgb


def make_pillow_writer(mode, file_format, **options):
    return lambda path, rgb: Image.fromarray(rgb).convert(mode).save(path, file_format, **options)


def make_tiff_writer(transform=np.asarray, **options):
    return lambda path, rgb: tifffile.imwrite(path, transform(rgb), **options)


def convert_to_planar(rgb):
    return rgb.transpose(2, 0, 1)


def convert_to_12_bit(rgb):
    return np.round(rgb * (4095 / 255)).astype(np.uint16)


LOSSLESS_WRITERS = [
    make_pillow_writer("RGB", "PNG"),
    make_pillow_writer("RGBA", "PNG"),
    make_pillow_writer("RGB", "BMP"),
    make_pillow_writer("RGBA", "TIFF", compression="tiff_lzw"),
    lambda path, rgb: path.write_bytes(imagecodecs.png_encode(convert_to_12_bit(rgb))),
    make_tiff_writer(compression="zlib", tile=(64, 64), bigtiff=True),
    make_tiff_writer(convert_to_12_bit, byteorder=">"),
    make_tiff_writer(convert_to_planar, photometric="rgb", planarconfig="separate"),
    make_tiff_writer(convert_to_planar, imagej=True, metadata={"axes": "CYX"}),
    make_tiff_writer(ome=True),
    make_tiff_writer(lambda rgb: rgb.astype(np.float32) / 255, photometric="rgb"),
    make_tiff_writer(lambda rgb: rgb.astype(np.uint16) * 257, compression="lzw", predictor=True),
    make_tiff_writer(
        convert_to_planar, ome=True, photometric="minisblack", metadata={"axes": "CYX"}
    ),
]


@pytest.mark.parametrize("write_image", LOSSLESS_WRITERS)
def test_lossless_formats_of_real_tile_give_identical_labels(
    run_command, he, real_tile, tmp_path, write_image
):
    write_image(tmp_path / "Bïopsy 1.2.TIF", real_tile[:500])
    assert run_command("run", ".", "--pixel-size", 0.25, "--export", "labels")[0] == 0
    labels = tifffile.imread("greenseg-out/Bïopsy 1.2.labels.tif")
    assert compute_scores(he.segment(real_tile[:500], 0.25).labels, labels)["pq"] == 1


@pytest.mark.parametrize("write_image", LOSSLESS_WRITERS)
def test_lossless_files_decode_identically_regardless_of_suffix(tile, tmp_path, write_image):
    write_image(tmp_path / "tile.JPG", tile)
    np.testing.assert_array_equal(convert_to_rgb(read_image(tmp_path / "tile.JPG").pixels), tile)


@pytest.mark.parametrize(
    "write_image",
    [
        make_pillow_writer("RGB", "JPEG", quality=95, progressive=True),
        make_pillow_writer("CMYK", "JPEG", quality=95),
        make_pillow_writer("P", "PNG"),
        make_pillow_writer("P", "TIFF"),
        make_tiff_writer(compression="jpeg"),
    ],
)
def test_lossy_files_decode_within_tolerance(tile, tmp_path, write_image):
    write_image(tmp_path / "tile", tile)
    error = convert_to_rgb(read_image(tmp_path / "tile").pixels).astype(int) - tile
    assert np.abs(error.mean(axis=(0, 1))).max() < 2 and np.abs(error).mean() < 20


@pytest.mark.parametrize(
    ("write_image", "expected_size_um"),
    [
        (make_pillow_writer("RGB", "PNG"), None),
        (make_pillow_writer("RGB", "PNG", dpi=(96, 96)), None),
        (make_pillow_writer("RGB", "JPEG", dpi=(300, 300)), None),
        (make_pillow_writer("RGB", "PNG", dpi=(101600, 101600)), 0.25),
        (make_tiff_writer(), None),
        (make_tiff_writer(resolution=(96.012, 96.012)), None),
        (make_tiff_writer(resolution=(20000, 20000), resolutionunit="CENTIMETER"), 0.5),
        (make_tiff_writer(resolution=(20000, 40000), resolutionunit="CENTIMETER"), None),
        (make_tiff_writer(imagej=True, resolution=(4, 4), metadata={"unit": "micron"}), 0.25),
        (make_tiff_writer(imagej=True), None),
        (make_tiff_writer(ome=True, metadata={"PhysicalSizeX": 0.3, "PhysicalSizeY": 0.3}), 0.3),
        (
            make_tiff_writer(description="Aperio Image\n|AppMag = 20|MPP = 0,499", metadata=None),
            0.499,
        ),
    ],
)
def test_only_plausible_pixel_size_is_read_from_metadata(
    he, tile, tmp_path, write_image, expected_size_um
):
    write_image(tmp_path / "tile", tile)
    pixel_size_um = he.accept_pixel_size(read_image(tmp_path / "tile").header.pixel_size_um)
    assert pixel_size_um == pytest.approx(expected_size_um)


def test_stack_without_plane_index_is_rejected(tile, tmp_path):
    tifffile.imwrite(tmp_path / "series.tif", np.stack([tile] * 2))
    for _ in range(2):
        tifffile.imwrite(tmp_path / "pages.tif", tile, append=True)
    for name in ("series.tif", "pages.tif"):
        with pytest.raises(ValueError, match="holds 2 images"):
            read_image(tmp_path / name)


def test_oversized_header_is_rejected_before_decoding(tile_file):
    content = bytearray(tile_file.read_bytes())
    content[16:24] = struct.pack(">II", 10**6, 10**6)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    tile_file.write_bytes(content)
    with pytest.raises(ValueError, match="1000000 x 1000000, over the limit"):
        assert read_image(tile_file).pixels


def test_pixel_size_is_read_from_real_slide(he, data_directory):
    image = read_image(data_directory / "files/CMU-1-Small-Region.svs")
    assert image.pixels.shape == (2967, 2220, 3)
    assert he.accept_pixel_size(image.header.pixel_size_um) == pytest.approx(0.499)
