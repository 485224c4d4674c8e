#include "base/image.h"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace greenseg {
namespace {

using std::to_string;

constexpr int kMaxSidePx = 1 << 18;  // keeps outline coordinates within 32 bits at any scale
constexpr int kMaxOriginPx = 1 << 24;

std::string format_size(int width, int height) {
  return to_string(width) + " x " + to_string(height);
}

std::string format_position(int x, int y) { return "(" + to_string(x) + ", " + to_string(y) + ")"; }

}  // namespace

Image Image::crop(Box box) const {
  if (std::min(box.x, box.y) < 0 || box.empty() || box.width > width - box.x ||
      box.height > height - box.y) {
    throw std::invalid_argument("the window is " + format_size(box.width, box.height) + " at " +
                                format_position(box.x, box.y) +
                                ", expected a non-empty box inside the image of " +
                                format_size(width, height));
  }
  Image view = *this;
  view.pixels = get_row(box.y) + ptrdiff_t{box.x} * pixel_stride * static_cast<int>(sample_type);
  view.width = box.width;
  view.height = box.height;
  view.origin_x += box.x;
  view.origin_y += box.y;
  return view;
}

void check_image(const Image& image) {
  if (image.pixels == nullptr)
    throw std::invalid_argument("the image has no pixels: the pointer is null, expected a buffer");
  if (image.width <= 0 || image.height <= 0) {
    throw std::invalid_argument("the image is " + format_size(image.width, image.height) +
                                ", expected at least 1 x 1 pixels");
  }
  if (std::max(image.width, image.height) > kMaxSidePx ||
      int64_t{image.width} * image.height > kMaxPixels) {
    throw std::invalid_argument("the image is " + format_size(image.width, image.height) +
                                ", over the limit of " + to_string(kMaxPixels) + " pixels or " +
                                to_string(kMaxSidePx) + " per side; split it into tiles");
  }
  if (image.channel_count <= 0 || image.channel_count > kMaxImageChannels) {
    throw std::invalid_argument("the image has " + to_string(image.channel_count) +
                                " channels, expected 1 to " + to_string(kMaxImageChannels));
  }
  const int sample_bytes = static_cast<int>(image.sample_type);
  const int64_t row_bytes = int64_t{image.width} * image.pixel_stride * sample_bytes;
  if (image.stride_bytes < row_bytes && image.stride_bytes > -row_bytes) {
    throw std::invalid_argument("the stride is " + to_string(image.stride_bytes) +
                                " bytes, expected a magnitude of at least " + to_string(row_bytes) +
                                " (one row)");
  }
  const uintptr_t misalignment_bytes = reinterpret_cast<uintptr_t>(image.pixels) % sample_bytes;
  if (image.stride_bytes % sample_bytes != 0 || misalignment_bytes != 0) {
    throw std::invalid_argument(
        "the stride is " + to_string(image.stride_bytes) +
        " bytes and the pixel address is misaligned by " + to_string(misalignment_bytes) +
        ", expected both to be multiples of " + to_string(sample_bytes) + " bytes");
  }
  if (std::min(image.origin_x, image.origin_y) < 0 ||
      std::max(image.origin_x, image.origin_y) > kMaxOriginPx) {
    throw std::invalid_argument("the tile's origin is " +
                                format_position(image.origin_x, image.origin_y) +
                                ", expected coordinates from 0 to " + to_string(kMaxOriginPx));
  }
}

}  // namespace greenseg
