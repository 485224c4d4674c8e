// Decides which tile keeps each object, and resolves the overlaps between tiles.
#pragma once

#include "base/contours.h"
#include "measure/table.h"
#include "tiling/tile_planner.h"

namespace greenseg {

// An object belongs to the tile whose write box contains its centroid. Two tiles can split a
// component differently if it is much longer than their margins. In that case the earlier tile
// keeps the overlapping pixels, and an object that loses more than half of its area is dropped.
//
// Tiles must arrive in raster order. The stitcher stores only the objects near the seams of about
// one row of tiles. Masks and outlines use the coordinates of the tiles' boxes.
class TileStitcher {
 public:
  // `margin_px` is the margin with which the tiles were planned.
  explicit TileStitcher(int margin_px) : margin_px_(margin_px) {}

  // `tile` is as planned, even if only a cropped part of it was segmented.
  void begin_tile(const Tile& tile);

  // Returns whether the current tile keeps the object, and removes from `mask` the pixels that
  // earlier tiles have claimed. `row` holds the object's measurements.
  bool claim_object(const double* row, RleMask& mask);

  // Applies claim_object to each row of `table`, whose outline has the id row + 1. Trims the
  // outlines without renumbering them, and returns a flag for each row.
  std::vector<bool> claim_outlines(const MeasurementTable& table, Contours& outlines);

 private:
  struct SeamPixels {
    Box segment_box;
    RleMask runs;  // Unsorted.
  };

  bool is_owned(const double* row) const;
  bool is_near_seam(Box bounds) const;

  int margin_px_;
  Box write_box_{};
  std::vector<SeamPixels> recent_tiles_;  // The last is the current tile.
  RleMask claimed_;  // The pixels of earlier tiles near the current tile, in raster order.
};

// Returns the outlines whose flag in `is_kept` is set, renumbered from 1.
Contours filter_outlines(const Contours& outlines, const std::vector<bool>& is_kept);

}  // namespace greenseg
