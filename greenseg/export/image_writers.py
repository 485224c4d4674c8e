"""Encoding of label images as TIFF, and of overlays as JPEG."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from threading import Thread
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from greenseg.export.metadata import ExportMetadata

_EXIF_ORIENTATION_TAG = 0x0112
_UM_PER_CM = 10_000
_MAX_JPEG_SIDE_PX = 65_500


@contextmanager
def preload_encoders() -> Iterator[None]:
    """Imports tifffile on another thread, while the caller decodes the first image."""
    import_module("PIL.JpegImagePlugin")
    thread = Thread(target=import_module, args=["tifffile"])
    thread.start()
    try:
        yield
    finally:
        thread.join()  # the import fails once the interpreter has begun to shut down


def write_label_image(
    file: IO[bytes],
    labels: NDArray | Iterator[bytes],
    pixel_size_um: float | None,
    metadata: ExportMetadata,
    **tiff_layout: Any,
) -> None:
    """Writes 2D labels. They may be deflated tiles or strips, if `tiff_layout` describes those."""
    import tifffile

    tifffile.imwrite(
        file,
        labels,
        photometric="minisblack",
        compression="zlib",
        compressionargs={"level": 1},
        description=metadata.generator_tag,
        metadata=None,
        resolution=(_UM_PER_CM / pixel_size_um,) * 2 if pixel_size_um else None,
        resolutionunit="CENTIMETER" if pixel_size_um else None,
        **tiff_layout,
    )


def write_label_stack(
    file: IO[bytes],
    planes: Iterator[NDArray[np.uint32]],
    shape: tuple[int, int, int],
    pixel_size_um: float | None,
    z_step_um: float | None,
    metadata: ExportMetadata,
) -> None:
    """Writes 3D labels with an ImageJ description. tifffile's ImageJ mode rejects 32-bit ids."""
    import tifffile

    # ImageJ reads a missing spacing as 1 um, so without a z step the size goes in the TIFF tags.
    scale: dict[str, Any] = {}
    if pixel_size_um and z_step_um:
        scale = {"unit": "um", "spacing": z_step_um}
    resolution = (1 if scale else _UM_PER_CM) / pixel_size_um if pixel_size_um else None
    tifffile.imwrite(
        file,
        planes,
        shape=shape,
        dtype=np.uint32,
        photometric="minisblack",
        compression="zlib",
        compressionargs={"level": 1},
        description=tifffile.imagej_description(shape, "ZYX", **scale),
        software=metadata.generator_tag,
        metadata=None,
        resolution=(resolution, resolution) if resolution else None,
        resolutionunit="CENTIMETER" if resolution and not scale else "NONE",
    )


def write_jpeg(file: IO[bytes], rgb: NDArray[np.uint8], metadata: ExportMetadata) -> None:
    # Without an explicit import of its JPEG plugin, Pillow imports the plugins of all formats.
    from PIL import Image, JpegImagePlugin  # noqa: F401

    if max(rgb.shape) > _MAX_JPEG_SIDE_PX:
        raise ValueError(
            f"the overlay is {rgb.shape[1]} x {rgb.shape[0]}, but a JPEG can have "
            f"{_MAX_JPEG_SIDE_PX} pixels a side; use `export='labels,csv'`"
        )
    tags: dict[str, Any] = {"comment": metadata.generator_tag}
    if metadata.orientation != 1:  # viewers then rotate the overlay as they rotate the input
        tags["exif"] = Image.Exif()
        tags["exif"][_EXIF_ORIENTATION_TAG] = metadata.orientation
    Image.fromarray(rgb).save(file, "JPEG", quality=90, subsampling=0, **tags)
