"""Axis-aligned rectangles in pixel coordinates."""

from typing import NamedTuple


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def area(self) -> int:
        return self.width * self.height

    def expand(self, margin: int) -> "Box":
        return Box(
            self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin
        )

    def intersect(self, other: "Box") -> "Box":
        """Returns the intersection, whose width or height is 0 if the boxes are disjoint."""
        x = max(self.x, other.x)
        y = max(self.y, other.y)
        right = min(self.x + self.width, other.x + other.width)
        bottom = min(self.y + self.height, other.y + other.height)
        return Box(x, y, max(right - x, 0), max(bottom - y, 0))

    def clamp_to_bounds(self, bounds: "Box") -> "Box":
        """Returns the nearest box of this size in `bounds`, clipped only if it does not fit."""
        x = max(min(self.x, bounds.x + bounds.width - self.width), bounds.x)
        y = max(min(self.y, bounds.y + bounds.height - self.height), bounds.y)
        return Box(x, y, self.width, self.height).intersect(bounds)

    def scale(self, numerator: int, denominator: int = 1) -> "Box":
        """Multiplies the coordinates by `numerator / denominator`, rounding outward."""
        x = self.x * numerator // denominator
        y = self.y * numerator // denominator
        right = -(-(self.x + self.width) * numerator // denominator)
        bottom = -(-(self.y + self.height) * numerator // denominator)
        return Box(x, y, right - x, bottom - y)

    def get_slices(self, array_box: "Box") -> tuple[slice, slice]:
        """Returns this box's (row, column) slices in an array that covers `array_box`."""
        y = self.y - array_box.y
        x = self.x - array_box.x
        return slice(y, y + self.height), slice(x, x + self.width)

    def split_into_tiles(self, tile_size: int) -> list["Box"]:
        """Returns square tiles in raster order, clipped to this box."""
        return [
            Box(x, y, tile_size, tile_size).intersect(self)
            for y in range(self.y, self.y + self.height, tile_size)
            for x in range(self.x, self.x + self.width, tile_size)
        ]
