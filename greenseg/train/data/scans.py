"""Crops ultrasound frames to their scan area, and extracts nodules to paste into healthy frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import cv2
import numpy as np
from numpy.typing import NDArray

from greenseg import _core
from greenseg.evaluate.dataset import Example
from greenseg.pixels import convert_to_rgb
from greenseg.train.data.alignment import AlignedExample
from greenseg.train.data.spool import Spool

_NODULES_PER_HEALTHY_FRAME = 12


@dataclass(frozen=True)
class Nodule:
    """A square patch in which the nodule's bounding box extends HALF_SIDE_PX from the center."""

    HALF_SIDE_PX: ClassVar[int] = 32
    relative_intensity: NDArray[np.float32]  # as a fraction of the surrounding tissue's intensity
    mask: NDArray[np.bool_]
    aspect_ratio: float  # width / height


@dataclass(frozen=True)
class AlignedScan(AlignedExample):
    nodules: tuple[Nodule, ...] = ()  # taken from other frames, if this one has a healthy gland


def align_scans(examples: Sequence[Example]) -> Spool[AlignedExample]:
    """Returns grayscale frames, cropped to the scan area that the core detects."""
    scans = Spool(map(_crop_to_scan_area, examples))
    nodules = Spool(_extract_nodule(scan) for scan in scans if scan.labels.any())

    def align_scan(index: int) -> AlignedExample:
        scan = scans[index]
        count = _NODULES_PER_HEALTHY_FRAME if scan.gland is not None and len(nodules) else 0
        start = index * _NODULES_PER_HEALTHY_FRAME
        donor_nodules = tuple(nodules[(start + offset) % len(nodules)] for offset in range(count))
        return AlignedScan(scan, 1, np.zeros(2), scan.weight, donor_nodules)

    return Spool(map(align_scan, range(len(scans))))


def _crop_to_scan_area(example: Example) -> Example:
    rgb = convert_to_rgb(example.pixels)
    x, y, width, height = _core.find_scan_area(rgb)
    window = np.s_[y : y + height, x : x + width]
    return replace(
        example,
        pixels=rgb[window].mean(axis=2).round().astype(np.uint8),
        labels=example.labels[window],
        gland=None if example.gland is None else example.gland[window],
    )


def _extract_nodule(scan: Example) -> Nodule:
    """Returns the largest nodule of `scan`."""
    largest_id = np.bincount(scan.labels[scan.labels > 0]).argmax()
    foreground = (scan.labels == largest_id).astype(np.uint8)
    x, y, width, height = cv2.boundingRect(foreground)
    half_side = Nodule.HALF_SIDE_PX
    patch_side = 3 * half_side
    resized_size = (
        max(round(foreground.shape[1] * 2 * half_side / width), 1),
        max(round(len(foreground) * 2 * half_side / height), 1),
    )
    center = ((x / width + 0.5) * 2 * half_side, (y / height + 0.5) * 2 * half_side)
    gray, coverage = (
        cv2.getRectSubPix(
            cv2.resize(image.astype(np.float32), resized_size, interpolation=cv2.INTER_AREA),
            (patch_side, patch_side),
            center,
        )
        for image in (scan.pixels, foreground)
    )
    mask = coverage > 0.5
    mask[[0, -1]] = False
    mask[:, [0, -1]] = False
    tissue_intensity = np.float32(max(np.quantile(gray[~mask], 0.6), 1))
    return Nodule(gray / tissue_intensity, mask, width / height)
