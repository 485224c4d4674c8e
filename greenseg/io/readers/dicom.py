"""Reads a DICOM file's frames, scan regions and pixel spacing. It exposes no other attribute."""

import logging
import warnings
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pydicom
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.pixels import apply_color_lut, convert_color_space, pixel_array

from greenseg.box import Box
from greenseg.io.scene import (
    Header,
    PixelSize,
    PlaneCoordinates,
    ReaderOptions,
    ScanRegion,
    Scene,
    crop_plane,
    make_single_level,
)
from greenseg.pixels import UnsupportedImageError

_PHYSICAL_UNIT_CM = 3
_SPATIAL_FORMAT_2D = 1
_MIN_SCAN_REGION_SIDE_PX = 32
_LOSSLESS_JPEG_SYNTAXES = (uid.JPEGLossless, uid.JPEGLosslessSV1)

# pydicom's warnings quote malformed attributes, which can contain a patient's name.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").setLevel(logging.CRITICAL)


def open_scenes(path: Path, options: ReaderOptions, resources: ExitStack) -> list[Scene]:
    metadata = pydicom.dcmread(path, stop_before_pixels=True)
    if "Rows" not in metadata:
        raise UnsupportedImageError("the DICOM file contains no image: it has no Rows attribute")
    if metadata.get("SOPClassUID") == uid.VLWholeSlideMicroscopyImageStorage:
        from greenseg.io.readers import scanner_slide

        # OpenSlide reads the entire series, given any one of its files.
        (slide,) = scanner_slide.open_scenes(path, options, resources)
        series_id = str(path.parent.resolve() / metadata.SeriesInstanceUID)
        return [slide._replace(header=slide.header._replace(file_set_id=series_id))]
    load_dataset = cache(lambda: pydicom.dcmread(path))
    photometric = metadata.PhotometricInterpretation
    frame_box = Box(0, 0, metadata.Columns, metadata.Rows)

    def read_region(coordinates: PlaneCoordinates, _: int, box: Box) -> NDArray:
        pixels = _decode_frame(load_dataset(), coordinates["t"])
        if photometric == "PALETTE COLOR":
            pixels = apply_color_lut(pixels, metadata)[..., :3]
        if photometric == "MONOCHROME1":
            pixels = 2**metadata.BitsStored - 1 - pixels
        return crop_plane(pixels, box)

    regions = [
        region
        for region in metadata.get("SequenceOfUltrasoundRegions", [])
        if region.get("RegionSpatialFormat", _SPATIAL_FORMAT_2D) == _SPATIAL_FORMAT_2D
    ]
    header = Header(
        make_single_level(frame_box.width, frame_box.height),
        3 if photometric == "PALETTE COLOR" else metadata.SamplesPerPixel,
        is_color=True,
        pixel_size_um=_get_pixel_spacing_um(metadata, regions),
        scan_regions=_find_scan_regions(regions, frame_box),
    )
    return [Scene(header, {"t": int(metadata.get("NumberOfFrames") or 1)}, read_region)]


def _decode_frame(dataset: pydicom.Dataset, index: int) -> NDArray:
    """Decodes one frame. pydicom has no built-in decoder for lossless JPEG or JPEG-LS."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in (*_LOSSLESS_JPEG_SYNTAXES, *uid.JPEGLSTransferSyntaxes):
        return pixel_array(dataset, index=index)
    import imagecodecs

    frame_count = int(dataset.get("NumberOfFrames") or 1)
    frame = get_frame(dataset.PixelData, index, number_of_frames=frame_count)
    if syntax in _LOSSLESS_JPEG_SYNTAXES:
        # Equal input and output color spaces return the samples as stored.
        color_space = "RGB" if dataset.SamplesPerPixel == 3 else None
        pixels = imagecodecs.jpeg8_decode(frame, colorspace=color_space, outcolorspace=color_space)
    else:
        pixels = imagecodecs.jpegls_decode(frame)
    if pixels.shape[:2] != (dataset.Rows, dataset.Columns):  # The color components are planar.
        pixels = pixels.transpose(1, 2, 0)
    if dataset.PixelRepresentation:  # The samples are signed.
        half_range = 2 ** (dataset.BitsStored - 1)
        pixels = (pixels.astype(int) + half_range) % (2 * half_range) - half_range
    if dataset.PhotometricInterpretation.startswith("YBR"):
        pixels = convert_color_space(pixels, "YBR_FULL", "RGB")
    return pixels


def _find_scan_regions(regions: list[pydicom.Dataset], frame_box: Box) -> tuple[ScanRegion, ...]:
    """Returns the regions from left to right, without nested ones such as a Doppler box."""
    candidates = []
    for region in regions:
        corners = [
            region.get(f"RegionLocation{name}") for name in ("MinX0", "MinY0", "MaxX1", "MaxY1")
        ]
        if None not in corners:
            x, y, right, bottom = corners
            box = Box(x, y, right - x + 1, bottom - y + 1).intersect(frame_box)
            candidates.append(ScanRegion(box, _get_region_spacing_um(region)))
    scan_regions: list[ScanRegion] = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.box.area):
        box = candidate.box
        overlap_area = sum(box.intersect(other.box).area for other in scan_regions)
        if min(box.width, box.height) >= _MIN_SCAN_REGION_SIDE_PX and overlap_area < box.area / 2:
            scan_regions.append(candidate)
    return tuple(sorted(scan_regions, key=lambda scan_region: scan_region.box))


def _get_region_spacing_um(region: pydicom.Dataset) -> PixelSize:
    if any(region.get(f"PhysicalUnits{axis}Direction") != _PHYSICAL_UNIT_CM for axis in "XY"):
        return None
    return 1e4 * abs(region.PhysicalDeltaX), 1e4 * abs(region.PhysicalDeltaY)


def _get_pixel_spacing_um(metadata: pydicom.Dataset, regions: list[pydicom.Dataset]) -> PixelSize:
    if spacings := set(filter(None, map(_get_region_spacing_um, regions))):
        # Regions at different zoom levels have no common spacing.
        return spacings.pop() if len(spacings) == 1 else None
    if spacing := metadata.get("PixelSpacing"):
        return 1e3 * float(spacing[1]), 1e3 * float(spacing[0])
    return None
