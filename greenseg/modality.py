"""The behavior of each image modality in reading, display and reports."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike, NDArray

from greenseg import _core
from greenseg.pixels import UnsupportedImageError, convert_to_pixels


class Modality:
    name: str  # equal to the core's name for it
    title: str
    default_model: str
    object_nouns = ("nucleus", "nuclei")
    length_unit = "um"
    primary_metric = "pq"
    #: The pixel sizes that are accepted from metadata. If None, the model's own range applies.
    pixel_size_range_um: tuple[float, float] | None = None
    max_median_diameter_um: float | None = None  # of the nuclei in any real image
    reads_one_channel = False
    is_brightfield = False  # the background is bright and empty, and intensities are not measured
    needs_full_frame = False  # positions in the frame are features, and the scale is not

    def convert_pixels(self, image: ArrayLike, axes: str | None = None) -> NDArray:
        """Returns `image` as height x width x channels, in a dtype that the core accepts."""
        return convert_to_pixels(image, self.reads_one_channel, axes)

    def to_display_rgb(self, pixels: NDArray, channel: int | None) -> NDArray[np.uint8]:
        """Returns an 8-bit RGB rendering of the model's input."""
        return _core.convert_to_rgb8(pixels)

    def get_assumed_pixel_size_um(self, pixel_nm: float) -> float | None:
        return None

    def get_assumed_diameter_px(self, pixel_nm: float, model: _core.Model) -> float | None:
        return None


class HAndE(Modality):
    name = "h&e"
    title = "H&E"
    default_model = "he"
    max_median_diameter_um = 20
    is_brightfield = True

    def get_assumed_pixel_size_um(self, pixel_nm: float) -> float:
        return pixel_nm / 1000


class Immunostain(HAndE):
    name = "ihc"
    title = "immunohistochemistry"
    default_model = "ihc"


class Fluorescence(Modality):
    name = "fluorescence"
    title = "fluorescence"
    default_model = "fluo"
    pixel_size_range_um = (0.01, 10.0)
    max_median_diameter_um = 40
    reads_one_channel = True

    def to_display_rgb(self, pixels: NDArray, channel: int | None) -> NDArray[np.uint8]:
        intensity = pixels[..., channel or 0]
        step_y, step_x = (1 + size // 256 for size in intensity.shape)
        sample = np.sort(intensity[::step_y, ::step_x], axis=None)
        low = float(sample[len(sample) // 1000])
        high = float(sample[-1 - len(sample) // 5000])
        gray = intensity - np.float32(low)
        gray *= np.float32(255 / (high - low or 1))
        return _core.convert_to_rgb8(gray.clip(0, 255, out=gray).astype(np.uint8)[..., None])

    def get_assumed_diameter_px(self, pixel_nm: float, model: _core.Model) -> float:
        return model.nucleus_diameter_um / (pixel_nm / 1000)


class Ultrasound(Modality):
    name = "ultrasound"
    title = "ultrasound"
    default_model = "thyroid"
    object_nouns = ("nodule", "nodules")
    length_unit = "mm"
    primary_metric = "dice"
    pixel_size_range_um = (5.0, 2000.0)
    needs_full_frame = True

    def to_display_rgb(self, pixels: NDArray, channel: int | None) -> NDArray[np.uint8]:
        """Returns the scan area on black, because scanners write patient names in the margins."""
        rgb = _core.convert_to_rgb8(pixels)
        x, y, width, height = _core.find_scan_area(rgb)
        masked = np.zeros_like(rgb)
        masked[y : y + height, x : x + width] = rgb[y : y + height, x : x + width]
        return masked


MODALITIES = {
    modality.name: modality for modality in (HAndE(), Immunostain(), Fluorescence(), Ultrasound())
}


@contextmanager
def add_error_hints() -> Iterator[None]:
    """Appends the model or the option to use to the core's ModalityMismatchError."""
    try:
        yield
    except _core.ModalityMismatchError as error:
        message, similar_modality_names, needs_channel = error.args
        hints = [
            f"for {MODALITIES[name].title} use the model '{MODALITIES[name].default_model}'"
            for name in similar_modality_names
        ]
        if needs_channel:
            hints.append("name the nuclei's channel with `channel`")
        hints = hints or ["to segment it anyway, use `force`"]
        raise UnsupportedImageError(f"{message}; {', and '.join(hints)}") from None
