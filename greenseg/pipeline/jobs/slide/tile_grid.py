"""The tiles of a slide, and the selection of those that need segmenting."""

from bisect import bisect_right

from greenseg import _core
from greenseg.box import Box
from greenseg.io.formats import CorruptImageError
from greenseg.model import Model
from greenseg.pipeline.jobs.slide.content_mask import compute_content_mask
from greenseg.pipeline.jobs.slide.plan import SlidePlan

#: In working pixels. Memory grows with a tile's area, and the cost of margins with its perimeter.
TILE_SIDE_PX = 920


class TileGrid:
    """The core's tiles of the level that is segmented, indexed in raster order.

    Attributes:
        tiles: All tiles, as planned.
        included_tiles: By index, the tiles that overlap the regions, cropped to them.
    """

    def __init__(self, plan: SlidePlan, model: Model) -> None:
        self._plan = plan
        self.side_px = TILE_SIDE_PX
        self.planner = plan.make_tile_planner(model)
        self.tiles = self.planner.plan_slide_tiles(plan.level_bounds, self.side_px)
        self._column_lefts = sorted({tile.write_box[0] for tile in self.tiles})
        self._row_tops = [tile.write_box[1] for tile in self.tiles[:: len(self._column_lefts)]]
        self.included_tiles = dict(enumerate(self.tiles))
        if regions := plan.tile_options.get_regions():
            self.included_tiles = {
                index: self.planner.crop_tile_to_roi(tile, roi)
                for index, tile in enumerate(self.tiles)
                if (roi := Box(*regions.core.get_bounds_within(tile.write_box))).area > 0
            }

    def find_tiles_near(self, box: Box) -> list[int]:
        """Returns the indices of the tiles whose objects may overlap a full-resolution box."""
        plan = self._plan
        box = box.scale(1, plan.downsample).expand(self.planner.min_margin_px)
        box = box.intersect(plan.level_bounds)
        columns = _find_intervals(self._column_lefts, box.x, box.width)
        rows = _find_intervals(self._row_tops, box.y, box.height)
        return [row * len(self._column_lefts) + column for row in rows for column in columns]


def select_content_tiles(plan: SlidePlan, model: Model, tiles: dict[int, _core.Tile]) -> list[int]:
    """Returns the indices of the tiles whose thumbnail has content, or cannot be read."""
    downsample = plan.thumbnail_downsample
    if downsample is None:
        return list(tiles)
    slide = plan.open_slide()
    margin_px = plan.make_tile_planner(model).min_margin_px

    def may_have_content(tile: _core.Tile) -> bool:
        box = Box(*tile.write_box).expand(margin_px).scale(plan.downsample, downsample)
        box = box.intersect(slide.header.levels[downsample])
        if box.area == 0:
            return True
        try:
            return bool(compute_content_mask(model, slide.read(downsample, box)).any())
        except CorruptImageError:
            return True

    return [index for index, tile in tiles.items() if may_have_content(tile)]


def _find_intervals(starts: list[int], begin: int, length: int) -> range:
    """Returns the indices of the consecutive intervals that overlap [begin, begin + length)."""
    return range(bisect_right(starts, begin) - 1, bisect_right(starts, begin + length - 1))
