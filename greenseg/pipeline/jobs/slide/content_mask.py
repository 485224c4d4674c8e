"""Detection of a slide's blank areas, which are neither sampled nor segmented."""

import numpy as np
from numpy.typing import NDArray

from greenseg import _core
from greenseg.box import Box
from greenseg.model import Model

_CONTENT_PADDING_PX = 8  # in the preview's pixels, because subsampling can miss an object's edge


def compute_content_mask(model: Model, preview: NDArray) -> NDArray[np.bool_]:
    """Returns a mask of the pixels that differ from the background, for any dtype and strides."""
    return _core.compute_content_mask(model.core, np.ascontiguousarray(preview, np.float32))


def find_content_bounds(model: Model, pixels: NDArray, box: Box, step_px: int) -> Box | None:
    """Returns a padded box around the content of `pixels`, which cover `box`, or None if blank."""
    mask = compute_content_mask(model, pixels[::step_px, ::step_px])
    rows = np.flatnonzero(mask.any(axis=1)).tolist()
    columns = np.flatnonzero(mask.any(axis=0)).tolist()
    if not rows:
        return None
    bounds = Box(columns[0], rows[0], columns[-1] - columns[0] + 1, rows[-1] - rows[0] + 1)
    bounds = bounds.expand(_CONTENT_PADDING_PX).scale(step_px)
    return bounds._replace(x=box.x + bounds.x, y=box.y + bounds.y)
