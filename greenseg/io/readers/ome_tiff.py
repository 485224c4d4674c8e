"""Reads the OME Image elements that refer to a TIFF file, each with its metadata."""

import re
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from tifffile import TiffFile, TiffPageSeries

from greenseg.io.formats import CorruptImageError, detect_format
from greenseg.io.readers.tiff_metadata import TiffMetadata, read_metadata
from greenseg.io.scene import parse_length_um, parse_magnification

_ASSOCIATED_IMAGE_PATTERN = (
    r"(label|macro|overview|thumbnail|preview)|.*\b(label|macro|thumbnail) image\W*"
)


def list_series(
    path: Path, tiff: TiffFile, resources: ExitStack
) -> list[tuple[TiffPageSeries, TiffMetadata]]:
    """Returns each series with its metadata, or [] if the OME-XML does not describe the pages."""
    try:
        root = ElementTree.fromstring(tiff.ome_metadata or "")
    except ElementTree.ParseError:
        return []
    root = _resolve_binary_only(root, path)
    all_images = root.findall("{*}Image")
    file_images = [image for image in all_images if _uses_file(image, root.get("UUID"), path.name)]
    images = [image for image in file_images if not _is_associated_image(image)] or file_images

    # The other Images are removed because tifffile would open every file of the set. tifffile
    # names a series after its Image, so the name can carry the index.
    other_children = [child for child in root if all_images and child.tag != all_images[0].tag]
    root[:] = other_children + images
    for index, image in enumerate(images):
        image.set("Name", str(index))
    ome_xml = ElementTree.tostring(root, "unicode")
    tiff = resources.enter_context(TiffFile(path, omexml=ome_xml, is_mmstack=False))
    return [
        (series, _read_ome_metadata(series, images[int(series.name)], root, path))
        for series in tiff.series
        if series.kind == "ome"
    ]


def _resolve_binary_only(root: Element, path: Path) -> Element:
    """Returns the set's metadata. A BinaryOnly file has only pixels and names the metadata file."""
    if (binary_only := root.find("{*}BinaryOnly")) is None:
        return root
    metadata_path = path.with_name(Path(binary_only.attrib["MetadataFile"]).name)
    if not metadata_path.is_file():
        raise CorruptImageError(
            f"the metadata file {metadata_path.name} is missing, expected it beside the image"
        )
    if detect_format(metadata_path) == "Tiff":
        with TiffFile(metadata_path) as tiff:
            set_root = ElementTree.fromstring(tiff.ome_metadata or "")
    else:
        set_root = ElementTree.parse(metadata_path).getroot()
    set_root.set("UUID", root.get("UUID", ""))
    return set_root


def _uses_file(image: Element, uuid: str | None, name: str) -> bool:
    files = image.findall("{*}Pixels/{*}TiffData/{*}UUID")
    return not files or any(file.text == uuid or file.get("FileName") == name for file in files)


def _is_associated_image(image: Element) -> bool:
    return bool(re.fullmatch(_ASSOCIATED_IMAGE_PATTERN, image.get("Name", ""), re.I))


def _read_ome_metadata(
    series: TiffPageSeries, image: Element, root: Element, path: Path
) -> TiffMetadata:
    pixels = image.findall("{*}Pixels")[0]
    physical_sizes = (
        (pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit")) for axis in "XY"
    )
    x_um, y_um = (parse_length_um(size, unit or "um") for size, unit in physical_sizes)
    channel_names = tuple(
        channel.get("Name") or channel.get("Fluor", "") for channel in pixels.findall("{*}Channel")
    )
    objective_ids = [settings.get("ID") for settings in image.findall("{*}ObjectiveSettings")]
    magnifications = {
        objective.get("NominalMagnification")
        for objective in root.findall("{*}Instrument/{*}Objective")
        if objective.get("ID") in objective_ids or not objective_ids
    }
    file_uuids = {file.text or "" for file in pixels.findall("{*}TiffData/{*}UUID")}
    return TiffMetadata(
        (x_um, y_um) if x_um and y_um else read_metadata(series).pixel_size_um,
        channel_names,
        parse_magnification(magnifications.pop()) if len(magnifications) == 1 else None,
        str(path.parent.resolve() / min(file_uuids)) if len(file_uuids) > 1 else None,
        parse_length_um(pixels.get("PhysicalSizeZ"), pixels.get("PhysicalSizeZUnit", "um")),
    )
