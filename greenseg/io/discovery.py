"""Finds images, and the files that belong to them, in a directory."""

import re
from pathlib import Path

from greenseg.io.formats import OPENSLIDE_SUFFIXES, detect_format, is_zarr

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".bmp", ".dcm", ".dicom", ".czi", ".nd2", ".lif"),
    *(".tif", ".tiff", ".btf", ".tf2", ".tf8", ".svs", ".qptiff", ".lsm", ".stk"),
)
# MetaXpress and MetaMorph give their thumbnails these names.
_THUMBNAIL_PATTERN = r".*_thumb_?([0-9a-f-]{36}|[st]\d.*)?\.tif"
# These can precede the last suffix of a label or annotation file, as in "a.labels.tif".
_INNER_SUFFIXES = (".labels", ".rois", ".geojson", ".json")


def list_entries(directory: Path) -> list[Path]:
    """Returns the entries that are not hidden, sorted by name."""
    return sorted(path for path in directory.iterdir() if not path.name.startswith("."))


def list_files(directory: Path) -> list[Path]:
    return [path for path in list_entries(directory) if not path.is_dir()]


def group_files_by_image_name(directory: Path, suffixes: tuple[str, ...]) -> dict[str, list[Path]]:
    """Groups label or annotation files by the name of the image that each belongs to."""
    paths_by_name: dict[str, list[Path]] = {}
    for path in list_files(directory) if directory.is_dir() else ():
        if path.suffix.lower() in suffixes and ".overlay." not in path.name:
            stem = Path(path.stem)
            name = stem.stem if stem.suffix.lower() in _INNER_SUFFIXES else stem.name
            paths_by_name.setdefault(name, []).append(path)
    return paths_by_name


def get_image_names(image_path: Path) -> tuple[str, ...]:
    return image_path.stem, image_path.name, image_path.name.rsplit(".ome.", 1)[0]


def find_files_for_image(image_path: Path, paths_by_name: dict[str, list[Path]]) -> list[Path]:
    return next(
        (paths_by_name[name] for name in get_image_names(image_path) if name in paths_by_name), []
    )


def list_images(directory: Path) -> list[Path]:
    return [path for path in list_entries(directory) if is_image(path)]


def is_image(path: Path) -> bool:
    if path.is_dir():
        return is_zarr(path)
    if path.suffix.lower() in IMAGE_SUFFIXES + OPENSLIDE_SUFFIXES:
        return not re.fullmatch(_THUMBNAIL_PATTERN, path.name, re.I)
    try:  # Scanners name DICOM files with a number or a dotted UID, and no suffix.
        return (
            bool(re.fullmatch(r"\.?\d*", path.suffix))
            and path.is_file()
            and detect_format(path) == "Dicom"
        )
    except (OSError, ValueError):
        return False
