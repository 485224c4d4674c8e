"""Computes the pixel forests' targets and loss weights from instance labels."""

import cv2
import numpy as np
from numpy.typing import NDArray

_RELATIVE_AREA_RANGE = (0.28, 3.6)  # as multiples of the typical area


def compute_edge_distance(labels: NDArray) -> NDArray[np.float32]:
    """Returns each pixel's distance from the edge of its nucleus, ignoring the image's border."""
    float_labels = labels.astype(np.float32)
    kernel = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    interior = (cv2.erode(float_labels, kernel) == cv2.dilate(float_labels, kernel)) & (labels > 0)
    distance = cv2.distanceTransform(interior.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    return np.where(labels > 0, distance.clip(0, len(labels)) + 0.5, 0)


def find_contacts(labels: NDArray, radius: int) -> NDArray[np.bool_]:
    """Returns the mask of the pixels that have two nuclei within `radius` rows and columns."""
    float_labels = labels.astype(np.float32)
    kernel = np.ones((2 * radius + 1,) * 2, np.uint8)
    min_ids = cv2.erode(np.where(labels > 0, float_labels, float_labels.max() + 1), kernel)
    return min_ids < cv2.dilate(float_labels, kernel)


def compute_pixel_targets(labels: NDArray) -> NDArray[np.float32]:
    """Returns the targets [4, y, x]: foreground, relative edge distance, contact and edge.

    The edge distance is a fraction of its maximum in the nucleus. A contact pixel is within three
    pixels of two nuclei, and an edge pixel is within one pixel of any boundary.
    """
    distances = compute_edge_distance(labels)
    max_distances = np.ones(labels.max() + 1, np.float32)
    np.maximum.at(max_distances, labels[labels > 0], distances[labels > 0])
    float_labels = labels.astype(np.float32)
    kernel = np.ones((3, 3), np.uint8)
    edge = cv2.erode(float_labels, kernel) != cv2.dilate(float_labels, kernel)
    return np.stack(
        [labels > 0, distances / max_distances[labels], find_contacts(labels, 3), edge],
        dtype=np.float32,
    )


def compute_loss_weights(labels: NDArray, typical_area: float) -> NDArray[np.float32]:
    """Returns per-pixel loss weights, which are higher in and around smaller nuclei."""
    areas = np.bincount(labels.ravel())
    nucleus_weights = (areas / typical_area).clip(*_RELATIVE_AREA_RANGE).astype(np.float32) ** -0.6
    nucleus_weights[0] = 0
    weights = cv2.dilate(nucleus_weights[labels], np.ones((7, 7), np.uint8))
    return np.where(weights > 0, weights, np.float32(1))


def downsample_maps(maps: NDArray, level: int = 1) -> NDArray[np.float32]:
    """Returns the means over blocks of side 2**level, which must divide the maps' sides."""
    size = (maps.shape[2] >> level, maps.shape[1] >> level)
    return np.stack(
        [cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_AREA) for image in maps]
    )
