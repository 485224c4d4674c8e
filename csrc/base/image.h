// A non-owning view of the caller's pixels, in the memory layouts that cameras and files use.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace greenseg {

constexpr int64_t kMaxPixels = int64_t{1} << 28;  // applies at the source and the working scale
constexpr int kMaxImageChannels = 64;

struct Box {
  int x, y, width, height;

  bool empty() const { return width <= 0 || height <= 0; }
  [[nodiscard]] Box translate(int dx, int dy) const { return {x + dx, y + dy, width, height}; }
  [[nodiscard]] Box expand(int margin) const {
    return {x - margin, y - margin, width + 2 * margin, height + 2 * margin};
  }
};

inline Box intersect_boxes(Box a, Box b) {
  const int x = std::max(a.x, b.x);
  const int y = std::max(a.y, b.y);
  const auto compute_length = [](int64_t end_a, int64_t end_b, int64_t begin) {
    return static_cast<int>(std::max<int64_t>(std::min(end_a, end_b) - begin, 0));
  };
  return {x, y, compute_length(int64_t{a.x} + a.width, int64_t{b.x} + b.width, x),
          compute_length(int64_t{a.y} + a.height, int64_t{b.y} + b.height, y)};
}

// Each value is the size of one sample in bytes.
enum class SampleType { kUint8 = 1, kUint16 = 2, kFloat32 = 4 };

struct Image {
  const uint8_t* pixels;
  int width, height;
  ptrdiff_t stride_bytes;
  SampleType sample_type = SampleType::kUint8;
  int channel_count = 3;
  int pixel_stride = 3;  // samples from one pixel to the next, including padding
  bool is_bgr = false;   // true if the channels are stored in reverse order
  // The origin is the position of a tile within its slide.
  int origin_x = 0;
  int origin_y = 0;

  const uint8_t* get_row(int y) const { return pixels + y * stride_bytes; }
  size_t size() const { return static_cast<size_t>(width) * height; }
  bool is_packed_rgb() const {
    return sample_type == SampleType::kUint8 && channel_count == 3 && pixel_stride == 3 && !is_bgr;
  }

  // Returns the first sample of `channel` in row y. Later samples are `pixel_stride` apart.
  template <class T>
  const T* get_samples(int y, int channel) const {
    return reinterpret_cast<const T*>(get_row(y)) +
           (is_bgr ? channel_count - 1 - channel : channel);
  }

  // Calls visit(T{}), where T is the type of the samples.
  template <class Visitor>
  auto dispatch_sample_type(Visitor visit) const {
    if (sample_type == SampleType::kUint8) return visit(uint8_t{});
    return sample_type == SampleType::kUint16 ? visit(uint16_t{}) : visit(float{});
  }

  // Returns a view of `box`. Throws std::invalid_argument unless `box` is inside the image.
  [[nodiscard]] Image crop(Box box) const;
};

// Throws std::invalid_argument if `image` is empty, is too large or has an invalid memory layout.
void check_image(const Image& image);

}  // namespace greenseg
