"""Aligns labeled images: assigns each a pixel size, and registers its outlines to its nuclei."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from greenseg import _core
from greenseg.evaluate.dataset import Example
from greenseg.model_format.codec import encode_model
from greenseg.model_format.graph import MapArrays
from greenseg.model_format.model_spec import FLUORESCENCE_SCALES, ModelSpec, Scales
from greenseg.pixels import convert_to_pixels, convert_to_rgb
from greenseg.threads import map_parallel
from greenseg.train.data.spool import Spool

# Nuclei below this fraction of their dataset's median diameter imply half the magnification.
_MIN_RELATIVE_DIAMETER = 0.6
# Nuclei that differ by more than this from those of a 40x scan imply another magnification.
_MAGNIFICATION_TOLERANCE_OCTAVES = 0.75
_SEARCH_RADIUS_PX = 3


@dataclass(frozen=True)
class AlignedExample:
    example: Example
    pixel_size_um: float
    offset: NDArray[np.float64]  # (x, y) from a nucleus to its outline, in pixels
    weight: float
    has_eosin: bool = field(default=False, kw_only=True)


def align_h_and_e(examples: Sequence[Example]) -> Spool[AlignedExample]:
    """Assigns each H&E example a pixel size and an outline offset.

    A missing pixel size is estimated from the magnification that the dataset's nuclei suggest. The
    offset is the mean of the dataset's offset and the image's offset.
    """
    examples = Spool(
        replace(example, pixels=convert_to_rgb(example.pixels)) for example in examples
    )
    dataset_indices = np.array([example.dataset_index for example in examples])
    diameters = np.array([_compute_median_diameter(example.labels) for example in examples])
    correlations = np.array([_correlate_edges(example) for example in examples])

    def align_example(index: int) -> AlignedExample:
        example = examples[index]
        in_dataset = dataset_indices == dataset_indices[index]
        dataset_offset = _find_peak(correlations[in_dataset].sum(axis=0))
        offset = (dataset_offset + _find_peak(correlations[index])) / 2
        pixel_size_um = example.pixel_size_um or _estimate_pixel_size_um(
            diameters[index], diameters[in_dataset]
        )
        has_eosin = not _core.has_dab_stain(example.pixels)
        return AlignedExample(example, pixel_size_um, offset, example.weight, has_eosin=has_eosin)

    return Spool(map(align_example, range(len(examples))))


def _estimate_pixel_size_um(diameter_px: float, dataset_diameters_px: NDArray) -> float:
    pixel_size_um = Scales.prior_pixel_nm / 1000
    if not dataset_diameters_px.any():
        return pixel_size_um
    median_px = np.median(dataset_diameters_px[dataset_diameters_px > 0])
    octaves = np.log2(Scales.nucleus_nm / Scales.prior_pixel_nm / median_px)
    if abs(octaves) > _MAGNIFICATION_TOLERANCE_OCTAVES:
        pixel_size_um *= 2 ** np.clip(np.round(octaves), -2, 2)
    return pixel_size_um * (2 if 0 < diameter_px < _MIN_RELATIVE_DIAMETER * median_px else 1)


def align_fluorescence(examples: Sequence[Example]) -> Spool[AlignedExample]:
    """Normalizes each example's nuclear channel to 0 on the background and 1 in a nucleus.

    The pixel size follows from the diameter of the nuclei, as in the core. Within its dataset's
    weight, an image's weight is proportional to its side in nucleus diameters.
    """
    statistics = [
        (
            compute_typical_diameter(example.labels) or np.nan,
            example.labels.size,
            example.dataset_index,
        )
        for example in examples
    ]
    diameters, pixel_counts, dataset_indices = np.transpose(statistics)
    diameters = np.nan_to_num(diameters, nan=np.nanmedian(diameters))
    relative_sides = np.sqrt(pixel_counts) / diameters

    def align_example(index: int) -> AlignedExample:
        example = examples[index]
        pixels = convert_to_pixels(example.pixels, separate_channels=True)
        foreground = example.labels > 0
        intensity = pixels[..., example.channel or 0].astype(np.float32)
        intensity -= np.median(intensity[~foreground]) if not foreground.all() else 0
        contrast = np.median(intensity[foreground]) if foreground.any() else 10 * intensity.std()
        intensity /= max(contrast, 1e-9)
        in_dataset = dataset_indices == dataset_indices[index]
        weight = example.weight * relative_sides[index] / relative_sides[in_dataset].mean()
        pixel_size_um = FLUORESCENCE_SCALES.nucleus_nm / 1000 / diameters[index]
        return AlignedExample(
            replace(example, pixels=intensity), pixel_size_um, np.zeros(2), weight
        )

    return Spool(map(align_example, range(len(examples))))


def preprocess_frames(
    examples: Sequence[Example], spec: ModelSpec
) -> tuple[list[MapArrays], list[NDArray[np.bool_]]]:
    """Returns each example's input maps for a full-frame model, and its mask on the same grid."""
    model = _core.Model(encode_model(spec))

    def preprocess_example(index: int) -> MapArrays:
        return _core.compute_input_maps(
            model, convert_to_pixels(examples[index].pixels), _core.Calibration()
        )[0]

    input_maps = list(map_parallel(preprocess_example, len(examples)))
    masks = ((example.labels > 0).astype(np.float32) for example in examples)
    return input_maps, [cv2.resize(mask, input_maps[0][0].shape) > 0.5 for mask in masks]


def compute_typical_diameter(labels: NDArray) -> float:
    """Returns the diameter in pixels from the 70th percentile of area, as the scale search does."""
    areas = np.bincount(labels.ravel())[1:]
    typical_area = np.quantile(areas[areas > 0], 0.7) if areas.any() else 0
    return float(np.sqrt(typical_area / _core.AREA_PER_SQUARE_DIAMETER))


def _compute_median_diameter(labels: NDArray) -> float:
    areas = np.bincount(labels.ravel())[1:]
    return float(2 * np.sqrt(np.median(areas[areas > 0]) / np.pi)) if areas.any() else 0


def _correlate_edges(example: Example) -> NDArray[np.float64]:
    """Returns the correlation of the labels with the image's edges, at each shift.

    Annotation tools often offset outlines by up to a pixel. Flips and rotations would turn that
    offset into noise on every boundary.
    """
    radius = _SEARCH_RADIUS_PX
    if min(example.labels.shape) <= 2 * radius:
        return np.zeros((2 * radius + 1,) * 2)
    inverted_red = cv2.GaussianBlur(-example.pixels[..., 0].astype(np.float32), (0, 0), 1.5)
    edges = -cv2.Laplacian(inverted_red, cv2.CV_32F)[radius:-radius, radius:-radius]
    foreground = (example.labels > 0).astype(np.float32)
    return cv2.matchTemplate(foreground, edges, cv2.TM_CCORR).astype(np.float64)


def _find_peak(correlation: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns the subpixel shift (x, y) of the maximum, or zero if that lies on the border."""
    y, x = np.unravel_index(correlation.argmax(), correlation.shape)
    if not (0 < y < 2 * _SEARCH_RADIUS_PX and 0 < x < 2 * _SEARCH_RADIUS_PX):
        return np.zeros(2)
    before, peak, after = np.array([correlation[y, x - 1 : x + 2], correlation[y - 1 : y + 2, x]]).T
    vertex = (before - after) / (2 * (before - 2 * peak + after))
    return np.array([x, y]) - _SEARCH_RADIUS_PX + vertex
