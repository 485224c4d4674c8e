"""Reads a TIFF series's metadata from ImageJ, Aperio, QPTIFF, LSM, MetaMorph or baseline tags."""

from typing import NamedTuple

from tifffile import TiffPage, TiffPageSeries, xml2dict

from greenseg.io.scene import (
    PixelSize,
    convert_resolution_to_um,
    parse_length_um,
    parse_magnification,
    parse_pixel_size_um,
)


class TiffMetadata(NamedTuple):
    pixel_size_um: PixelSize = None
    channel_names: tuple[str, ...] = ()
    magnification: float | None = None
    file_set_id: str | None = None
    z_step_um: float | None = None


def read_metadata(series: TiffPageSeries) -> TiffMetadata:
    page = series.keyframe
    readers = {
        "imagej": _read_imagej_metadata,
        "svs": _read_aperio_metadata,
        "qpi": _read_qptiff_metadata,
        "lsm": _read_lsm_metadata,
        "metaseries": _read_metaseries_metadata,
        "stk": _read_stk_metadata,
    }
    flags = page.parent.flags
    metadata = next(
        (reader(series) for flag, reader in readers.items() if flag in flags), TiffMetadata()
    )
    return metadata._replace(pixel_size_um=metadata.pixel_size_um or _read_resolution_tags(page))


def _read_resolution_tags(page: TiffPage) -> PixelSize:
    if "XResolution" not in page.tags:
        return None
    return convert_resolution_to_um(page.resolution, getattr(page.resolutionunit, "name", ""))


def _read_imagej_metadata(series: TiffPageSeries) -> TiffMetadata:
    properties = series.keyframe.parent.imagej_metadata or {}
    unit = properties.get("unit")
    x_resolution, y_resolution = series.keyframe.resolution
    size_um = None
    if x_resolution and y_resolution:
        size_um = parse_pixel_size_um(1 / x_resolution, 1 / y_resolution, unit)
    labels = properties.get("Labels", [])  # Each slice has a label; channels vary fastest.
    labels = [labels] if isinstance(labels, str) else labels
    return TiffMetadata(
        size_um,
        # The lines of a label after the first are notes.
        tuple(label.partition("\n")[0] for label in labels[: properties.get("channels", 1)]),
        # ImageJ omits a spacing of 1.
        z_step_um=parse_length_um(properties.get("spacing", 1), properties.get("zunit", unit)),
    )


def _read_aperio_metadata(series: TiffPageSeries) -> TiffMetadata:
    entries = (entry.partition("=") for entry in series.keyframe.description.split("|")[1:])
    properties = {key.strip(): value.strip() for key, _, value in entries}
    size_um = parse_pixel_size_um(properties.get("MPP"), properties.get("MPP"), "um")
    return TiffMetadata(size_um, magnification=parse_magnification(properties.get("AppMag")))


def _read_qptiff_metadata(series: TiffPageSeries) -> TiffMetadata:
    """Reads the channel names. Each page names its fluorophore and, optionally, its biomarker."""
    channel_names = []
    for page in filter(None, series):
        (properties,) = xml2dict(page.aspage().description).values()
        biomarker = properties.get("Biomarker")
        has_marker = isinstance(biomarker, str) and biomarker and properties.get("Name") != "DAPI"
        channel_names.append(str(biomarker if has_marker else properties.get("Name", "")))
    return TiffMetadata(channel_names=tuple(channel_names))


def _read_lsm_metadata(series: TiffPageSeries) -> TiffMetadata:
    properties = series.keyframe.parent.lsm_metadata or {}
    return TiffMetadata(
        parse_pixel_size_um(properties.get("VoxelSizeX"), properties.get("VoxelSizeY"), "m"),
        tuple((properties.get("ChannelColors") or {}).get("ColorNames", ())),
        z_step_um=parse_length_um(properties.get("VoxelSizeZ"), "m"),
    )


def _read_metaseries_metadata(series: TiffPageSeries) -> TiffMetadata:
    properties = (series.keyframe.parent.metaseries_metadata or {}).get("PlaneInfo", {})
    size_um = parse_pixel_size_um(
        *(properties.get(f"spatial-calibration-{key}") for key in ("x", "y", "units"))
    )
    names = (str(properties["_IllumSetting_"]),) if "_IllumSetting_" in properties else ()
    return TiffMetadata(size_um if properties.get("spatial-calibration-state") else None, names)


def _read_stk_metadata(series: TiffPageSeries) -> TiffMetadata:
    properties = series.keyframe.parent.stk_metadata or {}
    size_um = parse_pixel_size_um(
        *map(properties.get, ("XCalibration", "YCalibration", "CalibrationUnits"))
    )
    return TiffMetadata(size_um if properties.get("SpatialCalibration") else None)
