#include "base/grid.h"

#include <stdexcept>
#include <string>

namespace greenseg {

Grid make_working_grid(const Image& image, int64_t spacing, int alignment) {
  const auto make_axis = [&](int origin, int64_t size) {
    const int64_t begin = origin * kSpacingOne / spacing / alignment * alignment;
    const int64_t end = ceil_div((origin + size) * kSpacingOne, spacing);
    return GridAxis{spacing, begin, static_cast<int>(end - begin), origin};
  };
  return {make_axis(image.origin_x, image.width), make_axis(image.origin_y, image.height)};
}

void check_grid(const Grid& grid) {
  const int64_t width = grid.x.count;
  const int64_t height = grid.y.count;
  if ((width + 2) * (height + 2) > 2 * kMaxPixels || width * height > kMaxPixels) {
    throw std::invalid_argument("at the model's scale the image is " + std::to_string(width) +
                                " x " + std::to_string(height) + ", over the limit of " +
                                std::to_string(kMaxPixels) + " pixels; split it into tiles");
  }
}

int crop_axis(GridAxis& axis, int begin, int size) {
  const auto get_anchor_distance = [&](int64_t source_index) {
    return (axis.origin + source_index) * kSpacingOne;
  };
  const int64_t first_index =
      std::max(floor_div(get_anchor_distance(begin), axis.spacing), axis.first_index);
  const int64_t end_index = std::min(ceil_div(get_anchor_distance(begin + size), axis.spacing),
                                     axis.first_index + axis.count);
  const int removed_count = static_cast<int>(first_index - axis.first_index);
  axis = {axis.spacing, first_index, static_cast<int>(end_index - first_index),
          axis.origin + begin};
  return removed_count;
}

Grid make_stretched_grid(Box box, int side) {
  return {{ceil_div(box.width * kSpacingOne, side), 0, side, -box.x},
          {ceil_div(box.height * kSpacingOne, side), 0, side, -box.y}};
}

}  // namespace greenseg
