// Divides an image or a slide into tiles, so that scratch memory is bounded at any size and scale.
#pragma once

#include "model/model.h"

namespace greenseg {

// Boxes are in source pixels from the top-left corner of the image or slide. Each box contains the
// previous one.
struct Tile {
  Box write_box;    // The tile owns the objects whose centroids lie here.
  Box segment_box;  // Adds a margin, so that those objects have their components and neighbors.
  Box read_box;     // Adds the receptive field of the feature maps.
};

class TilePlanner {
 public:
  // `bounds` covers the full image or slide. Classes and rings widen the margin.
  TilePlanner(const Model& model, Box bounds, double pixel_nm, bool with_classes, double ring_px);

  // Each function returns tiles in raster order whose write boxes partition `roi`.

  // For an image in memory. A tile needs at most about `scratch_bytes`, and has the full margin.
  std::vector<Tile> plan_image_tiles(Box roi, double scratch_bytes) const;

  // For a slide. A tile needs the memory of a square of `side_px` working pixels, including its
  // decoded source pixels. These tiles are smaller and have the minimum margin: with the full
  // margin, they would need either a sixth more operations or twice the memory.
  std::vector<Tile> plan_slide_tiles(Box roi, int side_px) const;

  // Returns the part of `tile` that owns the objects in `roi`. It has the full margin, as far as
  // that lies within the tile's segment box.
  Tile crop_tile_to_roi(const Tile& tile, Box roi) const;

  // Returns the part of `tile` that needs segmenting if all pixels outside `content` are blank.
  Tile crop_tile_to_content(const Tile& tile, Box content) const;

  // The margin that contains a typical connected component, and the neighbors and rings of its
  // objects.
  int min_margin_px() const { return min_margin_px_; }
  // The margin that also contains a component of twice that length.
  int full_margin_px() const { return full_margin_px_; }

 private:
  Tile make_tile(Box write_box, int margin_px, Box segment_limit) const;
  int compute_halo_px(int margin_px) const;
  std::vector<Tile> split_roi(Box roi, int margin_px, double max_tile_pixels) const;

  Box bounds_;
  double spacing_;  // Source pixels per working pixel.
  int min_margin_px_;
  int full_margin_px_;
  int context_px_;
  double scratch_bytes_per_pixel_;  // Per source pixel.
  double working_pixel_count_;      // Of `bounds_`.
};

// Returns the part of `image_grid` that covers `read_box`, aligned as `model` requires.
Grid crop_grid(const Model& model, const Grid& image_grid, Box read_box);

}  // namespace greenseg
