"""TIFF variants that microscopes and their software write."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import pytest
import tifffile
from PIL import Image

from greenseg.box import Box
from greenseg.io.image_file import read_image
from greenseg.io.scene import ReaderOptions
from greenseg.pipeline.jobs.slide import tile_grid
from greenseg.synthetic import draw_field

OME_NAMESPACE = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
RAMP = np.arange(256)
FIRE_COLORMAP = np.clip([RAMP * 3, RAMP * 3 - 255, 200 - abs(RAMP * 3 - 200)], 0, 255).astype(
    np.uint8
)


def test_ome_scenes_have_separate_metadata_and_label_image_is_skipped(segment_files, field_images):
    with tifffile.TiffWriter("a.ome.tif") as file:
        file.write(field_images[0, :90, :90], metadata={"Name": "label image"})
        for pixels, size_um, names in (
            (field_images[:2], 0.2, ["Hoechst 33342", "DNA-PKcs"]),
            (field_images[2:4].swapaxes(1, 2), 0.3, ["Lamin", "DAPI"]),
        ):
            size = {"PhysicalSizeX": 1000 * size_um, "PhysicalSizeXUnit": "nm"}
            size |= {"PhysicalSizeY": size_um}
            file.write(pixels, metadata={"axes": "CYX", "Channel": {"Name": names}, **size})
    keys = ("count", "scene", "pixel_size_um", "channel_name")
    assert segment_files("a.ome.tif", "--plane", "all", keys=keys) == [
        (4, 0, pytest.approx(0.2), "Hoechst 33342"),
        (7, 1, pytest.approx(0.3), "DAPI"),
    ]


def write_ome_file_set(field_images, well_count, companion=False, **layout):
    """Writes one file for each of the two channels of each well."""
    root = Element("OME", xmlns=OME_NAMESPACE)
    names = []
    for well in range(well_count):
        sizes = {"SizeX": "200", "SizeY": "160", "SizeC": "2", "SizeZ": "1", "SizeT": "1"}
        image = SubElement(root, "Image", ID=f"Image:{well}")
        pixels = SubElement(image, "Pixels", sizes, DimensionOrder="XYZTC", Type="uint16")
        for fluorophore in ("Actin", "DAPI"):
            SubElement(pixels, "Channel", Name=fluorophore)
        for channel in "01":
            names.append(f"well{well}-{channel}.ome.tif")
            tiff_data = SubElement(pixels, "TiffData", FirstC=channel, IFD="0")
            SubElement(tiff_data, "UUID", FileName=names[-1]).text = f"urn:uuid:{names[-1]}"
    if companion:
        Path("set.companion.ome").write_bytes(tostring(root))
        root = Element("OME", xmlns=OME_NAMESPACE)
        SubElement(root, "BinaryOnly", MetadataFile="set.companion.ome")
    for name, intensity in zip(names, field_images, strict=False):
        root.set("UUID", f"urn:uuid:{name}")
        with tifffile.TiffWriter(name) as file:
            file.write(intensity, description=tostring(root), metadata=None, **layout)
            if layout:
                file.write(intensity[::2, ::2], metadata=None, tile=layout["tile"], subfiletype=1)


@pytest.mark.parametrize("options", [{}, {"companion": True}, {"tile": (64, 64), "subifds": 1}])
def test_ome_file_set_is_counted_once_and_read_from_correct_file(
    segment_files, field_images, options
):
    write_ome_file_set(field_images, 3, **options)
    assert segment_files(".") == segment_files(*sorted(Path().glob("well*"))) == [5, 7, 9]
    assert segment_files("well1-0.ome.tif") == segment_files("well1-1.ome.tif") == [7]
    Path("well1-1.ome.tif").unlink()
    assert "missing" in segment_files("well1-0.ome.tif")


@pytest.mark.parametrize("byteorder", "<>")
def test_single_ifd_imagej_stack_is_read_fully_or_rejected_if_truncated(
    segment_files, field_images, byteorder
):
    layout = {"imagej": True, "truncate": True, "byteorder": byteorder}
    tifffile.imwrite(
        "a.tif", field_images.reshape(3, 2, 160, 200), metadata={"axes": "TCYX"}, **layout
    )
    planes = segment_files("a.tif", "--plane", "all", "--channel", 1, keys=("count", "t", "z"))
    assert planes == [(5, 0, None), (7, 1, None), (9, 2, None)]
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:100_000])
    assert "truncated" in segment_files("a.tif")


def test_display_colormap_does_not_change_results(segment_files, field_images):
    gray = (field_images[2] // 12).astype(np.uint8)
    tifffile.imwrite("plain.tif", gray)
    tifffile.imwrite("fire.tif", gray, colormap=FIRE_COLORMAP * np.uint16(257))
    random_colormap = np.random.default_rng(0).integers(2**16, size=(3, 256), dtype=np.uint16)
    tifffile.imwrite("bands.tif", gray, imagej=True, colormap=random_colormap)
    inverted_lut_options = {
        "photometric": "miniswhite",
        "description": "ImageJ=1.53t\n",
        "metadata": None,
    }
    tifffile.imwrite("inverting.tif", gray, **inverted_lut_options)
    (palette_image := Image.fromarray(gray)).putpalette(FIRE_COLORMAP.T.tobytes())
    palette_image.save("shown.png")
    assert segment_files(".") == [6] * 5
    # The five tables are identical; the second distinct CSV file is the summary.
    assert len({path.read_text() for path in Path("greenseg-out").glob("*.csv")}) == 2


def test_unnamed_pages_are_planes_unless_channel_is_requested(
    run_command, segment_files, field_images
):
    for intensity in field_images[:5]:
        tifffile.imwrite("a.tif", intensity, append=True, metadata=None)
    assert "holds 5 images" in segment_files("a.tif")
    assert segment_files("a.tif", "--plane", 3, "--channel", 0, keys=("count", "z")) == [(7, 3)]
    (line,) = run_command("run", "a.tif", "--model", "fluo", "--channel", 4)[2]
    assert "8 nuclei" in line and "channel 4 of 5" in line


@pytest.mark.parametrize("channel_count", [2, 5])
def test_channels_last_array_is_read_as_one_image(segment_files, field_images, channel_count):
    tifffile.imwrite("a.tif", np.moveaxis(field_images[:channel_count], 0, 2))
    assert segment_files("a.tif", "--channel", 1, keys=("count", "channels")) == [
        (5, channel_count)
    ]


def test_thumbnail_page_is_skipped(segment_files, field_images):
    with tifffile.TiffWriter("a.tif") as file:
        file.write(field_images[1], metadata=None)
        file.write(field_images[1, ::4, ::4], metadata=None)
    assert segment_files("a.tif") == [5]


def test_qptiff_channel_names_are_read_from_each_page(segment_files, field_images):
    with tifffile.TiffWriter("a.qptiff") as file:
        for fluorophore, marker, intensity in (
            ("Opal 520", "CD8", field_images[0]),
            ("DAPI", "None", field_images[3]),
        ):
            root = Element("PerkinElmer-QPI-ImageDescription")
            SubElement(root, "Name").text = fluorophore
            SubElement(root, "Biomarker").text = marker
            file.write(
                intensity, software="PerkinElmer-QPI", metadata=None, description=tostring(root)
            )
    assert segment_files(".") == [7] and segment_files(".", "--channel", "cd8") == [4]


def test_real_metaxpress_metadata_is_read_and_thumbnail_is_skipped(
    run_command, segment_files, data_directory
):
    for name in ("B02_w1.TIF", "B02_w1_thumb0A1B2C3D-0000-4000-8000-00000000ABCD.tif"):
        Path(name).symlink_to(data_directory / "files/9987_B02.TIF")
    keys = ("pixel_size_um", "channel_name")
    assert segment_files(".", keys=keys) == [(pytest.approx(1.3672), "DAPI")]
    assert "_thumb0A1B" in run_command("run", ".", "--model", "fluo")[2][0]


def test_missing_tiles_are_white_in_brightfield_and_black_otherwise(tile, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", tile, tile=(64, 64))
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        sizes = tiff.pages[0].tags["TileByteCounts"]
        sizes.overwrite((0, *sizes.value[1:]))
    for is_brightfield in (True, False):
        pixels = read_image(path, reader_options=ReaderOptions(is_brightfield)).read(
            1, Box(10, 10, 100, 50)
        )
        assert (pixels[:, :54] == (255 if is_brightfield else 0)).all()
        np.testing.assert_array_equal(pixels[:, 54:], tile[10:60, 64:110])


@pytest.mark.parametrize("layout", ["channels", "rgb"])
def test_slide_keeps_all_channels_in_tiles_with_empty_channel(
    segment_files, fluo, monkeypatch, layout
):
    monkeypatch.setattr(tile_grid, "TILE_SIDE_PX", 150)
    intensity = draw_field(400, 1600, 150)[0]
    second_channel = np.where(np.arange(1600) < 200, intensity, 0)
    pixels = np.stack([intensity, second_channel])
    options = {"ome": True, "metadata": {"axes": "CYX"}}
    if layout == "rgb":  # Most tiles have three equal channels.
        pixels = np.dstack([intensity, intensity, intensity - second_channel // 2])
        options = {"photometric": "rgb"}
    with tifffile.TiffWriter("a.tif", ome=options.pop("ome", False)) as file:
        file.write(pixels, tile=(128, 128), subifds=1, **options)
        half_resolution = pixels[:, ::2, ::2] if layout == "channels" else pixels[::2, ::2]
        file.write(half_resolution, tile=(128, 128), subfiletype=1, **options)
    expected_count = fluo.segment(intensity, diameter_px=24).count
    assert segment_files(
        "a.tif", "--channel", 0, "--diameter", 24, keys=("count", "downsample")
    ) == [(expected_count, 1)]
    assert "mean_intensity_1" in Path("greenseg-out/a.csv").read_text()


def test_stack_is_opened_once_per_thread(segment_files, field_images, monkeypatch):
    tifffile.imwrite("a.tif", np.tile(field_images, (3, 1, 1)), metadata=None)
    open_calls = []
    original_init = tifffile.TiffFile.__init__
    monkeypatch.setattr(
        tifffile.TiffFile, "__init__", lambda *args: open_calls.append(args) or original_init(*args)
    )
    options = ("--plane", "all", "--export", "csv", "--diameter", 24, "--threads", 2)
    assert segment_files("a.tif", *options) == [4, 5, 6, 7, 8, 9] * 3 and len(open_calls) <= 3
