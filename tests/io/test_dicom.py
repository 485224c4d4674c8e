import csv
import json
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate

import greenseg
from greenseg import _core
from greenseg.io.image_file import read_image
from greenseg.synthetic import draw_scan, draw_tile


def write_dicom(path, frames, **attributes):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = pydicom.uid.UltrasoundImageStorage
    dataset.set_pixel_data(frames, attributes.pop("PhotometricInterpretation", "MONOCHROME2"), 8)
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.update({"PatientName": "Doe^Jane", "PatientID": "Doe-77", **attributes})
    dataset.save_as(path, enforce_file_format=True)


def test_dicom_outputs_use_millimeters_and_contain_no_patient_data(run_command):
    frame = draw_scan()[0]
    region = Dataset()
    frame[325:345, 20:300:3] = 255  # This imitates a patient's name in the margin.
    for axis in "XY":
        region.update({f"PhysicalUnits{axis}Direction": 3, f"PhysicalDelta{axis}": 0.01})
    write_dicom("IM0001", frame, SequenceOfUltrasoundRegions=[region])
    write_dicom(
        "spaced.dcm", 255 - frame, PixelSpacing=[0.1, 0.1], PhotometricInterpretation="MONOCHROME1"
    )
    write_dicom("cine.DCM", np.stack([frame] * 2))
    status, stdout_lines, (message,) = run_command(
        "run", ".", "--model", "thyroid", "--json", "--export", "labels,overlay,csv,geojson"
    )
    assert status == 1 and "cine.DCM: the file holds 2 images" in message
    assert [json.loads(line)["pixel_size_um"] for line in stdout_lines] == [100, 100]
    for stem in ("IM0001", "spaced"):
        expected = greenseg.load("thyroid").segment(frame).labels
        np.testing.assert_array_equal(Image.open(f"greenseg-out/{stem}.labels.tif"), expected)
        assert np.asarray(Image.open(f"greenseg-out/{stem}.overlay.jpg"))[325:345].max() < 10
    assert "area_mm2" in Path("greenseg-out/spaced.csv").read_text()
    assert not any(
        b"Doe" in path.read_bytes() for path in Path("greenseg-out").glob("[!.]*.[cg]*")
    ) and "Doe" not in str(stdout_lines)


@pytest.mark.parametrize("is_color", [False, True])
@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless])
def test_lossless_jpeg_decodes_to_identical_pixels(tile, tmp_path, syntax, is_color):
    frames = np.stack([tile, tile[::-1]]) if is_color else np.stack([tile[..., 0], tile[..., 1]])
    photometric = "RGB" if is_color else "MONOCHROME2"
    write_dicom(path := tmp_path / "a.dcm", frames, PhotometricInterpretation=photometric)
    dataset = pydicom.dcmread(path)
    color_spaces = {"colorspace": "RGB", "outcolorspace": "RGB"}
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = encapsulate(
        [
            imagecodecs.jpegls_encode(frame)
            if syntax == uid.JPEGLSLossless
            else imagecodecs.jpeg8_encode(frame, lossless=True, **color_spaces if is_color else {})
            for frame in frames
        ]
    )
    dataset["PixelData"].is_undefined_length = True
    dataset.save_as(path)
    np.testing.assert_array_equal(read_image(path, 1).pixels, frames[1])


def make_ultrasound_region(x, y, width, height, spacing_cm):
    region = Dataset()
    region.update({"RegionLocationMinX0": x, "RegionLocationMaxX1": x + width - 1})
    region.update({"RegionLocationMinY0": y, "RegionLocationMaxY1": y + height - 1})
    for axis in "XY":
        region.update({f"PhysicalUnits{axis}Direction": 3, f"PhysicalDelta{axis}": spacing_cm})
    return region


def test_each_scan_region_is_segmented_at_its_pixel_spacing(segment_files):
    scans = [draw_scan(seed=seed)[0] for seed in (0, 1)]
    thyroid = greenseg.load("thyroid")
    height, width = scans[0].shape
    frame = np.vstack([np.full((70, 2 * width), 200, np.uint8), np.hstack(scans)])
    frame[:70:2] = 120  # This imitates the scanner's banner.
    regions = [
        make_ultrasound_region(index * width, 70, width, height, 0.01 * (index + 1))
        for index in (1, 0)
    ]
    write_dicom(
        "a.dcm",
        frame,
        SequenceOfUltrasoundRegions=[*regions, make_ultrasound_region(90, 150, 50, 50, 1)],
    )
    assert segment_files("a.dcm", model="thyroid", keys=("count", "pixel_size_um")) == [(2, None)]
    separate_results = [
        thyroid.segment(scan, 100 * (index + 1)) for index, scan in enumerate(scans)
    ]
    labels = np.asarray(Image.open("greenseg-out/a.labels.tif"))
    np.testing.assert_array_equal(
        labels[70:], np.hstack([separate_results[0].labels, 2 * separate_results[1].labels])
    )
    rows = list(csv.DictReader(Path("greenseg-out/a.csv").read_text().splitlines()))
    assert [float(row["area_mm2"]) for row in rows] == pytest.approx(
        [result.measurements["area_mm2"][0] for result in separate_results], abs=1e-3
    )
    assert float(rows[1]["x_px"]) == pytest.approx(
        width + separate_results[1].measurements["x_px"][0], 1e-4
    )
    assert np.asarray(Image.open("greenseg-out/a.overlay.jpg"))[:64].max() < 10


@pytest.mark.parametrize("geometry", ["dual view", "band", "sector"])
def test_scan_area_covers_over_90_percent_of_scan_pixels(rng, geometry):
    y, x = np.mgrid[-20:400, -300:300]
    scan_mask = {
        "dual view": (y > 0) & (y < 350) & (abs(x + 40) > 12) & (abs(x) < 280),
        "band": (y > 0) & (y < 380) & (abs(y - 170) > 25) & (abs(x) < 200),
        "sector": (abs(x) < 0.9 * y) & (np.hypot(x, y) < 380),
    }[geometry]
    frame = (scan_mask * rng.integers(30, 160, scan_mask.shape)).astype(np.uint8)
    left, top, width, height = _core.find_scan_area(frame[..., None])
    assert scan_mask[top : top + height, left : left + width].sum() > 0.9 * scan_mask.sum()


def test_pyramid_level_files_of_slide_are_one_input(segment_files, he):
    rgb = draw_tile(512, 512, 80)[0]
    series_uid = uid.generate_uid()
    for name, level in (("a.dcm", rgb[::2, ::2]), ("b.dcm", rgb)):
        side = len(level)
        pixel_measures = Dataset()
        pixel_measures.PixelSpacing = [0.128 / side] * 2
        shared_group = Dataset()
        shared_group.PixelMeasuresSequence = [pixel_measures]
        write_dicom(
            name,
            level.reshape(side // 128, 128, -1, 128, 3).swapaxes(1, 2).reshape(-1, 128, 128, 3),
            PhotometricInterpretation="RGB",
            SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
            SeriesInstanceUID=series_uid,
            ImageType=["DERIVED", "PRIMARY", "VOLUME", "NONE" if side == 512 else "RESAMPLED"],
            DimensionOrganizationType="TILED_FULL",
            TotalPixelMatrixRows=side,
            TotalPixelMatrixColumns=side,
            SharedFunctionalGroupsSequence=[shared_group],
        )
    expected = [(he.segment(rgb, 0.25).count, 0.25)]
    assert segment_files(".", model="he", keys=("count", "pixel_size_um")) == expected
