"""Detects a file's format from its signature, or from its suffix if the signature is ambiguous."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from greenseg.pixels import UnsupportedImageError

OPENSLIDE_SUFFIXES = (".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide")
_SIGNATURES = {
    b"\x89PNG": "Png",
    b"\xff\xd8\xff": "Jpeg",
    b"BM": "Bmp",
    **dict.fromkeys((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), "Tiff"),
    b"ZISRAWFILE": "Czi",
    b"\xda\xce\xbe\x0a": "Nd2",
    b"\x70\0\0\0": "Lif",
}
_READER_MODULES = {
    **dict.fromkeys(("Png", "Jpeg", "Bmp"), "pillow"),
    "Tiff": "tiff",
    "Dicom": "dicom",
    "Czi": "zeiss",
    "Nd2": "nikon",
    "Lif": "leica",
    "Zarr": "ome_zarr",
}
_HEADER_SIZE_BYTES = 132


class CorruptImageError(ValueError):
    """The file's pixels or metadata cannot be decoded."""


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup"))


def detect_format(path: Path) -> str | None:
    if path.is_dir() and is_zarr(path):
        return "Zarr"
    with path.open("rb") as file:
        header = file.read(_HEADER_SIZE_BYTES)
    if not header:
        raise ValueError("the file is empty (0 bytes), expected an image")
    if header[128:] == b"DICM":
        return "Dicom"
    return next(
        (name for signature, name in _SIGNATURES.items() if header.startswith(signature)), None
    )


def select_reader(path: Path) -> str:
    """Returns the name of the module in `readers` that reads `path`."""
    file_format = detect_format(path)
    if path.suffix.lower() in OPENSLIDE_SUFFIXES:
        return "scanner_slide"
    if file_format is None:
        raise ValueError("not a PNG, JPEG, BMP, TIFF, DICOM, CZI, ND2 or LIF image")
    return _READER_MODULES[file_format]


@contextmanager
def translate_decoder_errors() -> Iterator[None]:
    """Converts the arbitrary exceptions that decoders raise to CorruptImageError."""
    try:
        yield
    except (UnsupportedImageError, CorruptImageError, MemoryError, ImportError):
        raise
    except Exception as error:
        raise CorruptImageError(f"the image is truncated or corrupt ({error})") from error
