"""Classical baseline methods that greenseg is compared with."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage import color, feature, filters, measure, segmentation

from greenseg.evaluate.dataset import Example

_SIDE = 256
_WINDOW = 7
_GRAY_LEVELS = 8
_STRIDE = 4


def segment_with_watershed(rgb: NDArray) -> NDArray:
    """Applies scikit-image's standard steps: hematoxylin, Otsu's threshold, distance watershed."""
    stain = ndimage.gaussian_filter(color.rgb2hed(rgb)[..., 0], 1.5)
    mask = ndimage.binary_opening(
        ndimage.binary_fill_holes(stain > filters.threshold_otsu(stain)), iterations=2
    )
    distance = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask), 1.5)
    seeds = np.zeros(mask.shape, bool)
    seeds[tuple(feature.peak_local_max(distance, 7, exclude_border=False).T)] = True
    return segmentation.watershed(-distance, measure.label(seeds), mask=mask)


def segment_with_otsu(frame: NDArray) -> NDArray:
    """Returns the largest non-border component of the darker class, after opening and closing."""
    gray = cv2.GaussianBlur(cv2.resize(frame[..., 0], (_SIDE, _SIDE)), (0, 0), 2)
    mask = ((gray < filters.threshold_otsu(gray[gray > 7])) & (gray > 7)).astype(np.uint8)
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
    mask = cv2.morphologyEx(cv2.morphologyEx(mask, cv2.MORPH_OPEN, disk), cv2.MORPH_CLOSE, disk)
    components = segmentation.clear_border(measure.label(mask))
    largest = np.bincount(components.ravel(), components.ravel() > 0).argmax()
    return _resize_mask_to_frame(
        ndimage.binary_fill_holes((components == largest) & (components > 0)), frame
    )


class MeanMask:
    """Always predicts the mean training mask, at the threshold with the best training Dice."""

    def __init__(self, training: list[Example]) -> None:
        masks = np.array(
            [_resize_to_square(example.labels > 0, _SIDE) > 0.5 for example in training]
        )
        mean = masks.mean(axis=0)

        def compute_mean_dice(mask: NDArray) -> float:
            return np.mean(2 * masks[:, mask].sum(axis=1) / (masks.sum(axis=(1, 2)) + mask.sum()))

        self._mask = max(
            (mean > level for level in np.arange(0.05, 0.6, 0.05)), key=compute_mean_dice
        )

    def __call__(self, frame: NDArray) -> NDArray:
        return _resize_mask_to_frame(self._mask, frame)


class HaralickForest:
    """A random forest on the texture of 7 x 7 patches, at every fourth pixel of 256 x 256."""

    def __init__(self, training: list[Example]) -> None:
        from sklearn.ensemble import RandomForestClassifier

        rng = np.random.default_rng(0)
        tables = []
        classes = []
        for example in training:
            table = _compute_haralick_features(example.pixels)
            inside = _resize_to_square(example.labels > 0, _SIDE // _STRIDE).ravel() > 0.5
            for is_foreground in (False, True):
                tables.append(rng.permutation(table[inside == is_foreground])[:50])
                classes += [is_foreground] * len(tables[-1])
        self._forest = RandomForestClassifier(50, min_samples_leaf=20, n_jobs=-1, random_state=0)
        self._forest.fit(np.vstack(tables), classes)

    def __call__(self, frame: NDArray) -> NDArray:
        return _resize_mask_to_frame(
            self._forest.predict(_compute_haralick_features(frame)).reshape(_SIDE // _STRIDE, -1),
            frame,
        )


def _compute_haralick_features(frame: NDArray) -> NDArray:
    """Returns each patch's mean, variance, contrast, homogeneity, correlation, energy and entropy.

    The co-occurrence matrix counts horizontal and vertical neighbors.
    """
    quantized = _resize_to_square(frame[..., 0], _SIDE).astype(int) * _GRAY_LEVELS // 256
    padded = np.pad(quantized, _WINDOW // 2, "edge")
    patches = np.lib.stride_tricks.sliding_window_view(padded, (_WINDOW, _WINDOW))
    patches = patches[_STRIDE // 2 :: _STRIDE, _STRIDE // 2 :: _STRIDE].reshape(
        -1, _WINDOW, _WINDOW
    )
    patch_offsets = np.arange(len(patches))[:, None, None] * _GRAY_LEVELS**2
    pair_indices = [
        patch_offsets + p[:, 1:] * _GRAY_LEVELS + p[:, :-1]
        for p in (patches, patches.swapaxes(1, 2))
    ]
    counts = np.bincount(
        np.ravel(pair_indices), minlength=patch_offsets.size * _GRAY_LEVELS**2
    ).reshape(-1, _GRAY_LEVELS, _GRAY_LEVELS)
    p = (counts + counts.swapaxes(1, 2)).reshape(len(counts), -1) / (2 * counts[0].sum())
    i, j = np.indices((_GRAY_LEVELS, _GRAY_LEVELS)).reshape(2, -1)
    mean = p @ i
    contrast = p @ (i - j) ** 2
    variance = p @ i**2 - mean**2
    texture_features = [
        p @ (1 / (1 + (i - j) ** 2)),
        1 - contrast / (2 * variance + 1e-9),
        (p**2).sum(axis=1),
    ]
    return np.column_stack(
        [mean, variance, contrast, *texture_features, -(p * np.log(p + 1e-12)).sum(axis=1)]
    )


def _resize_to_square(image: NDArray, side: int) -> NDArray:
    return cv2.resize(image.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)


def _resize_mask_to_frame(mask: NDArray, frame: NDArray) -> NDArray:
    return cv2.resize(mask.astype(np.float32), frame.shape[1::-1]) > 0.5
