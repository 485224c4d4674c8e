"""Validation of the pixel size in a file's metadata."""

import math
from collections.abc import Callable

import numpy as np

from greenseg.io.scene import MIN_PRINT_PIXEL_SIZE_UM, PixelSize
from greenseg.model import Model
from greenseg.pixels import UnsupportedImageError
from greenseg.segmentation import Segmentation

IMPLAUSIBLE_PIXEL_SIZE_WARNING = "implausible pixel size"
_MIN_SENSOR_PITCH_UM = 1.05  # some programs store the sensor's pitch as the pixel size
_MIN_CONFIDENCE = 0.6
_MIN_CONFIDENT_COUNT = 3


def validate_pixel_size(
    model: Model, metadata_size_um: PixelSize, segment_without_size: Callable[[], Segmentation]
) -> tuple[float | None, list[str]]:
    """Returns the pixel size if it is accepted, and a warning if the image contradicts it.

    `segment_without_size` is called only for a size that could be a sensor's pitch.
    """
    accepted_size_um = model.accept_pixel_size(metadata_size_um)
    max_diameter_um = model.modality.max_median_diameter_um
    if metadata_size_um is None or max_diameter_um is None:
        return accepted_size_um, []
    size_um = math.sqrt(metadata_size_um[0] * metadata_size_um[1])
    max_size_um = model.pixel_size_range_um[1]
    is_too_coarse = max_size_um < size_um < MIN_PRINT_PIXEL_SIZE_UM
    if (
        (accepted_size_um or is_too_coarse)
        and size_um > _MIN_SENSOR_PITCH_UM
        and model.core.has_scale_estimator
        and size_um * _compute_median_diameter_px(segment_without_size()) > max_diameter_um
    ):
        return None, [IMPLAUSIBLE_PIXEL_SIZE_WARNING]
    if is_too_coarse:
        raise UnsupportedImageError(
            f"the file says that a pixel is {size_um:.3g} um, but this model needs at most "
            f"{max_size_um:.3g} um; if the file is wrong, give `pixel_size_um`"
        )
    return accepted_size_um, []


def _compute_median_diameter_px(result: Segmentation) -> float:
    """Returns the median diameter of the confident nuclei, or 0 unless they are the majority."""
    confident = result.measurements[result.measurements["confidence"] > _MIN_CONFIDENCE]
    min_count = max(_MIN_CONFIDENT_COUNT, result.count / 2)
    if len(confident) < min_count or "uncertain scale" in result.warnings:
        return 0
    return 2 * math.sqrt(np.median(confident["area_px"]) / math.pi)
