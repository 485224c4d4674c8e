"""Parsing of the `ring` option: the width of the band that is measured around each nucleus."""

import math
from typing import NamedTuple

#: Pixels, or micrometers as in "2um".
RingLike = str | float | None
_MICROMETER_SUFFIXES = ("um", "\u00b5m", "\u03bcm")


class RingWidth(NamedTuple):
    """The width is 0 if there is no ring."""

    value: float
    is_micrometers: bool

    def to_pixels(self, pixel_size_um: float | None) -> float:
        if not self.is_micrometers:
            return self.value
        if not pixel_size_um:
            raise ValueError(
                f"`ring` is {self.value:g} um, which needs the pixel size; "
                "give `pixel_size_um`, or give `ring` in pixels"
            )
        return max(self.value / pixel_size_um, 1)


def parse_ring(ring: RingLike) -> RingWidth:
    if ring is None:
        return RingWidth(0, False)
    text = str(ring).strip().lower()
    suffix = text[-2:] if text.endswith((*_MICROMETER_SUFFIXES, "px")) else ""
    try:
        width = float(text.removesuffix(suffix))
    except ValueError:
        width = math.nan
    if not 0 < width < math.inf:
        raise ValueError(f"`ring` is {ring!r}, expected a width such as 4, in pixels, or 2um")
    return RingWidth(width, suffix in _MICROMETER_SUFFIXES)
