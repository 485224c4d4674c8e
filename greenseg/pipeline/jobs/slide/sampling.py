"""Reading of the pixels on which a slide is calibrated."""

import math
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from greenseg.box import Box
from greenseg.io.formats import CorruptImageError
from greenseg.io.image_file import ImagePlane
from greenseg.model import Model
from greenseg.pipeline.jobs.slide.content_mask import compute_content_mask

# The side and the count of the patches.
_BRIGHTFIELD_PATCHES = 256, 49
_FLUORESCENCE_PATCHES = 512, 16
_MAX_CANDIDATE_COUNT = 4096
_MIN_CONTENT_FRACTION = 0.01


def read_calibration_sample(slide: ImagePlane, model: Model, is_small: bool) -> NDArray:
    """Returns all of a small slide, which is then calibrated exactly as an image, or a mosaic."""
    if is_small:
        with suppress(CorruptImageError):  # the tiles report which part is corrupt
            return slide.read(1, slide.header.levels[1])
    return _read_mosaic(slide, model)


def _read_mosaic(slide: ImagePlane, model: Model) -> NDArray:
    """Returns a square of patches from random positions, preferring those that are not blank."""
    is_brightfield = model.modality.is_brightfield
    side_px, patch_count = _BRIGHTFIELD_PATCHES if is_brightfield else _FLUORESCENCE_PATCHES
    bounds = slide.header.levels[1]
    width = min(side_px, bounds.width)
    height = min(side_px, bounds.height)
    column_count = bounds.width // width
    row_count = bounds.height // height
    indices = np.random.default_rng(0).permutation(column_count * row_count)
    content_patches: list[NDArray] = []
    background_patches: list[NDArray] = []
    for index in indices[:_MAX_CANDIDATE_COUNT].tolist():
        row, column = divmod(index, column_count)
        try:
            patch = slide.read(1, Box(column * width, row * height, width, height))
        except CorruptImageError as error:
            read_error = error
            continue
        if compute_content_mask(model, patch[::4, ::4]).mean() > _MIN_CONTENT_FRACTION:
            content_patches.append(patch)
        elif len(background_patches) < patch_count:
            background_patches.append(patch)
        if len(content_patches) == patch_count:
            break
    # One blank patch is included, because the white point is taken from the brightest pixels.
    patches = background_patches[:1] + content_patches if content_patches else background_patches
    if not patches:
        raise read_error
    side_count = math.isqrt(len(patches))
    rows = (patches[row * side_count : (row + 1) * side_count] for row in range(side_count))
    return np.vstack([np.hstack(row_patches) for row_patches in rows])
