// The mapping between working pixels, on which the model runs, and source pixels.
#pragma once

#include "base/feature_map.h"
#include "base/image.h"

namespace greenseg {

constexpr int64_t kSpacingOne = 65536;  // 1.0 in the fixed-point format of GridAxis::spacing

// Working pixel i spans (first_index + i) * spacing to (first_index + i + 1) * spacing, measured
// from an anchor that lies `origin` source pixels before the image. All tiles of a slide use the
// slide's corner as their anchor.
struct GridAxis {
  int64_t spacing;  // source pixels per working pixel, times kSpacingOne
  int64_t first_index;
  int count;
  int origin;

  // The argument and the result are in 1/256 pixel, with pixel centers at integer coordinates.
  int64_t map_to_source(int64_t working_position) const {
    return ((first_index * 256 + working_position + 128) * spacing >> 16) - int64_t{origin} * 256 -
           128;
  }
  // Returns the first source pixel whose center is in or after the given working pixel.
  int64_t get_first_source_pixel(int working_index) const {
    return ceil_div((first_index + working_index) * spacing - kSpacingOne / 2, kSpacingOne) -
           origin;
  }
};

struct Grid {
  GridAxis x, y;

  size_t size() const { return static_cast<size_t>(x.count) * y.count; }
};

// Returns a grid that covers `image`, with each first_index a multiple of `alignment`.
Grid make_working_grid(const Image& image, int64_t spacing, int alignment);

// Throws std::invalid_argument if `grid` exceeds the pixel limit.
void check_grid(const Grid& grid);

// Crops `axis` to the working pixels that cover source pixels [begin, begin + size). Returns the
// number of working pixels removed from its start.
int crop_axis(GridAxis& axis, int begin, int size);

// Returns a grid of `side` x `side` working pixels that covers `box` of the image.
Grid make_stretched_grid(Box box, int side);

}  // namespace greenseg
