"""One image from a live source."""

from dataclasses import dataclass, field
from typing import IO

import numpy as np
from numpy.typing import NDArray

from greenseg.io.scene import RGB_CHANNEL_NAMES, Header, PlaneCoordinates, make_single_level


@dataclass(frozen=True)
class Frame:
    name: str  # the source's name, or the file's
    pixels: NDArray
    axes: str
    header: Header
    position: PlaneCoordinates = field(default_factory=dict)

    @classmethod
    def from_pixels(cls, name: str, pixels: NDArray) -> "Frame":
        """Wraps a gray or RGB array."""
        levels = make_single_level(*pixels.shape[1::-1])
        if pixels.ndim == 2:
            return cls(name, pixels, "YX", Header(levels, 1))
        return cls(name, pixels, "YXS", Header(levels, 3, True, channel_names=RGB_CHANNEL_NAMES))

    def write_tiff(self, file: IO[bytes], pixel_size_um: float | None) -> None:
        """Writes OME-TIFF, from which `run` reads the same pixels, channels and pixel size."""
        import tifffile

        pixels = self.pixels
        metadata: dict[str, object] = {"axes": self.axes}
        if self.axes == "YXC":
            pixels = np.moveaxis(pixels, 2, 0)
            metadata["axes"] = "CYX"
            if self.header.channel_names:
                metadata["Channel"] = {"Name": list(self.header.channel_names)}
        if pixel_size_um:
            metadata |= {"PhysicalSizeX": pixel_size_um, "PhysicalSizeY": pixel_size_um}
        is_color = self.axes == "YXS" and pixels.shape[2] > 2
        photometric = "rgb" if is_color else "minisblack"
        tifffile.imwrite(file, pixels, ome=True, photometric=photometric, metadata=metadata)
