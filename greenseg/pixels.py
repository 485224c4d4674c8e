"""Converts arrays from readers and cameras to the dtypes and layouts that the core accepts."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from greenseg import _core

MAX_CHANNEL_COUNT = 64


class UnsupportedImageError(ValueError):
    """The data is valid, but is not a single image that can be segmented."""


def check_size(height: int, width: int) -> None:
    """Rejects an oversized image before memory is allocated for it."""
    if height * width > _core.MAX_PIXELS:
        raise UnsupportedImageError(
            f"the image is {width} x {height}, over the limit of {_core.MAX_PIXELS} pixels; "
            "save it as a tiled TIFF, which is read as a slide"
        )


def convert_to_pixels(
    image: ArrayLike, separate_channels: bool = False, axes: str | None = None
) -> NDArray:
    """Returns a (height, width, channel) array of uint8, uint16 or float32, without alpha.

    `image` may have any real dtype, and the result is a view of it if possible. With
    `separate_channels`, each channel is an independent image, and none is dropped if `axes`
    contains C.
    """
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "buif":
        raise ValueError(f"the image has dtype {pixels.dtype}, expected numbers")
    pixels = _infer_axes(pixels) if axes is None else _reorder_axes(pixels, axes.upper())
    check_size(*pixels.shape[:2])
    pixels = _convert_layout(_replace_nan(_convert_dtype(pixels), separate_channels))
    if not separate_channels:
        return _remove_alpha(pixels)
    return pixels if "C" in (axes or "").upper() else _drop_redundant_channels(pixels)


def _infer_axes(image: NDArray) -> NDArray:
    """Takes the last axis as the channel axis, or the first if its size is at most four."""
    pixels = image[..., None] if image.ndim == 2 else image
    if image.ndim == 3 and image.shape[0] <= 4 < min(image.shape[1:]):
        pixels = np.moveaxis(image, 0, 2)
    max_channel_count = max(4, min(MAX_CHANNEL_COUNT, *pixels.shape[:2])) if pixels.ndim == 3 else 0
    if pixels.ndim != 3 or pixels.shape[2] > max_channel_count or pixels.size == 0:
        raise ValueError(
            f"the image has shape {image.shape}, "
            "expected height x width, or height x width x 3 (RGB) or other channels"
        )
    return pixels


def _reorder_axes(image: NDArray, axes: str) -> NDArray:
    if (
        not len(set(axes)) == len(axes) == image.ndim
        or not {"Y", "X"} <= set(axes)
        or not image.size
    ):
        raise ValueError(
            f"the image has shape {image.shape} and axes is {axes!r}, "
            "expected a letter for each dimension, including Y and X, such as 'CYX'"
        )
    axis_sizes = dict(zip(axes, image.shape, strict=True))
    for axis, size in axis_sizes.items():
        if axis not in "YXCS" and size > 1:
            raise UnsupportedImageError(
                f"the image has {size} planes along {axis}, expected 1; "
                "segment each plane separately"
            )
    pixels = np.moveaxis(image, (axes.index("Y"), axes.index("X")), (0, 1))
    pixels = pixels if pixels.ndim == 3 else pixels.reshape(axis_sizes["Y"], axis_sizes["X"], -1)
    if pixels.shape[2] > MAX_CHANNEL_COUNT:
        raise UnsupportedImageError(
            f"the image has {pixels.shape[2]} channels, over the limit of {MAX_CHANNEL_COUNT}"
        )
    return pixels


def convert_to_rgb(image: ArrayLike) -> NDArray[np.uint8]:
    """Returns the image as 8-bit RGB, converted as it is for an H&E model."""
    pixels = convert_to_pixels(image)
    if pixels.shape[2] > 3:
        raise ValueError(f"the image has {pixels.shape[2]} channels, expected red, green and blue")
    return _core.convert_to_rgb8(pixels)


def _convert_dtype(pixels: NDArray) -> NDArray:
    if pixels.dtype in (np.uint8, np.uint16, np.float32):
        return pixels
    fits_uint16 = pixels.dtype.kind != "f" and pixels.min() >= 0 and pixels.max() < 2**16
    return pixels.astype(np.uint16 if fits_uint16 else np.float32)


def _replace_nan(pixels: NDArray, has_dark_background: bool) -> NDArray:
    """Replaces NaN, which marks unscanned pixels, with the background: 0 or the maximum."""
    if pixels.dtype.kind != "f" or not np.isnan(pixels.min()):
        return pixels
    background = 0 if has_dark_background else np.fmax.reduce(pixels, axis=None, initial=0)
    return np.where(np.isnan(pixels), np.float32(background), pixels)


def _convert_layout(pixels: NDArray) -> NDArray:
    row_stride, pixel_stride, channel_stride = pixels.strides
    channel_count = pixels.shape[2]
    is_supported = (
        (abs(channel_stride) == pixels.itemsize or channel_count == 1)
        and channel_count * pixels.itemsize <= pixel_stride <= 256
        and abs(row_stride) >= pixels.shape[1] * pixel_stride
        and pixels.flags.aligned
    )
    return pixels if is_supported else pixels.copy(order="C")


def _drop_redundant_channels(pixels: NDArray) -> NDArray:
    """Drops opaque alpha or a camera's padding, and reduces gray saved as RGB to one channel."""
    if pixels.shape[2] in (2, 4) and pixels[..., -1].min() == pixels[..., -1].max():
        pixels = pixels[..., :-1]
    if pixels.shape[2] == 3 and all(
        np.array_equal(sample[..., 0], sample[..., channel])
        for sample in (pixels[::16, ::16], pixels)
        for channel in (1, 2)
    ):
        return pixels[..., :1]
    return pixels


def _remove_alpha(pixels: NDArray) -> NDArray:
    """Removes the alpha channel. Transparent areas become white background."""
    if pixels.shape[2] not in (2, 4):
        return pixels
    alpha = pixels[..., -1:]
    # A constant last channel is opaque alpha or a camera's padding.
    if alpha.min() == alpha.max():
        return pixels[..., :-1]
    if np.count_nonzero(_core.convert_to_rgb8(alpha) == 255) * 100 < 3 * alpha.size:
        return pixels  # The last channel is data, not alpha; the core reports the error.
    return composite_over_white(pixels)


def composite_over_white(pixels: NDArray) -> NDArray[np.uint8]:
    """Composites `pixels`, whose last channel is alpha, over a white background."""
    colors = _core.convert_to_rgb8(pixels[..., :-1])
    alpha = _core.convert_to_rgb8(pixels[..., -1:])
    return (255 - ((255 - colors).astype(np.uint16) * alpha + 127) // 255).astype(np.uint8)
