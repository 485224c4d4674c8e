"""Reads PNG, JPEG and BMP files with Pillow."""

from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from greenseg.box import Box
from greenseg.io.formats import detect_format
from greenseg.io.scene import (
    RGB_CHANNEL_NAMES,
    Header,
    PlaneCoordinates,
    ReaderOptions,
    Scene,
    convert_resolution_to_um,
    crop_plane,
    is_false_color,
    make_single_level,
)

_PNG_BIT_DEPTH_OFFSET = 24
_EXIF_ORIENTATION_TAG = 0x0112


def open_scenes(path: Path, options: ReaderOptions, resources: ExitStack) -> list[Scene]:
    file_format = detect_format(path)
    file = resources.enter_context(path.open("rb"))
    is_16_bit_png = (
        file_format == "Png"
        and file.peek(_PNG_BIT_DEPTH_OFFSET + 1)[_PNG_BIT_DEPTH_OFFSET:][:1] == b"\x10"
    )
    # Image.open would apply Pillow's process-wide size limit instead of greenseg's.
    image_class = getattr(import_module(f"PIL.{file_format}ImagePlugin"), f"{file_format}ImageFile")
    image = image_class(file)
    frame_count = getattr(image, "n_frames", 1)
    if image.mode == "P":
        keep_indices = options.is_label_image or (
            not options.is_brightfield and _has_display_palette(image)
        )
        mode = "P" if keep_indices else "RGBA"
    elif image.mode == "RGB" and image.has_transparency_data:
        mode = "RGBA"
    else:
        mode = "RGB" if image.mode == "CMYK" else image.mode

    def read_region(coordinates: PlaneCoordinates, _: int, box: Box) -> NDArray:
        if is_16_bit_png and mode in ("RGB", "RGBA"):
            import imagecodecs  # Pillow would keep only the high byte.

            return crop_plane(imagecodecs.png_decode(path.read_bytes()), box)
        # Pillow caches decoded pixels, which justifies the memory only for an animation.
        if frame_count == 1:
            file.seek(0)
        frame = image_class(file) if frame_count == 1 else image
        frame.seek(coordinates["t"])
        return crop_plane(np.asarray(frame if mode == frame.mode else frame.convert(mode)), box)

    channel_count = {"LA": 2, "RGB": 3, "RGBA": 4}.get(mode, 1)
    x_dpi, y_dpi = map(float, image.info.get("dpi", (0, 0)))
    header = Header(
        make_single_level(*image.size),
        channel_count,
        is_color=True,
        pixel_size_um=convert_resolution_to_um((x_dpi, y_dpi), "inch"),
        channel_names=RGB_CHANNEL_NAMES if channel_count >= 3 else (),
        orientation=image.getexif().get(_EXIF_ORIENTATION_TAG, 1) if "exif" in image.info else 1,
    )
    return [Scene(header, {"t": frame_count}, read_region)]


def _has_display_palette(image: Any) -> bool:
    """Returns whether the palette is a non-monotonic colormap for intensities.

    A monotonic ramp of one color preserves the order of intensities, and is read as that color.
    """
    palette = np.reshape(image.getpalette(), (-1, 3))
    return is_false_color(palette) and bool((palette[1:] < palette[:-1]).any())
