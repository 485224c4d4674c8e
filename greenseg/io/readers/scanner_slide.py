"""Reads slide scanner formats, such as NDPI, MRXS and DICOM slides, with OpenSlide."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import openslide
from numpy.typing import NDArray
from PIL import Image

from greenseg.box import Box
from greenseg.io.scene import (
    RGB_CHANNEL_NAMES,
    Header,
    PlaneCoordinates,
    ReaderOptions,
    Scene,
    find_integer_levels,
    parse_magnification,
    parse_pixel_size_um,
)

_CHUNK_SIZE_PX = 1024  # OpenSlide is slower on larger regions.


def open_scenes(path: Path, options: ReaderOptions, resources: ExitStack) -> list[Scene]:
    """Returns one scene, whose origin is the corner of the scanned bounds, as in QuPath."""
    slide = openslide.OpenSlide(path)
    resources.callback(lambda: slide.close())
    properties = slide.properties
    default_bounds = Box(0, 0, *slide.dimensions)._asdict()
    bounds = Box(
        *(
            int(properties.get(f"openslide.bounds-{name}", default_value))
            for name, default_value in default_bounds.items()
        )
    )
    level_indices = find_integer_levels(list(slide.level_dimensions))

    def read_region(_: PlaneCoordinates, downsample: int, box: Box) -> NDArray:
        nonlocal slide
        level = level_indices[downsample]
        pixels = np.empty((box.height, box.width, 3), np.uint8)
        exact_downsample = slide.level_downsamples[level]
        for chunk in box.split_into_tiles(_CHUNK_SIZE_PX):
            x = round((bounds.x // downsample + chunk.x) * exact_downsample)
            y = round((bounds.y // downsample + chunk.y) * exact_downsample)
            try:
                region = slide.read_region((x, y), level, (chunk.width, chunk.height))
            except openslide.OpenSlideError:  # An error disables the handle permanently.
                slide = openslide.OpenSlide(path)
                raise
            composite = Image.new(
                "RGB", region.size, "white" if options.is_brightfield else "black"
            )
            composite.paste(region, mask=region)
            pixels[chunk.get_slices(box)] = np.asarray(composite)
        return pixels

    header = Header(
        {factor: bounds._replace(x=0, y=0).scale(1, factor) for factor in level_indices},
        len(RGB_CHANNEL_NAMES),
        is_color=True,
        pixel_size_um=parse_pixel_size_um(
            properties.get("openslide.mpp-x"), properties.get("openslide.mpp-y"), "um"
        ),
        channel_names=RGB_CHANNEL_NAMES,
        magnification=parse_magnification(properties.get("openslide.objective-power")),
        is_slide=True,
    )
    return [Scene(header, {}, read_region)]
