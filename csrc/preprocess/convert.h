// Converts any image to the 8-bit RGB or 16-bit grayscale that the later stages read.
#pragma once

#include "base/image.h"
#include "base/thread_pool.h"

namespace greenseg {

constexpr int kConversionRowsPerTask = 64;

// Maps a sample to (sample - offset) * gain.
struct IntensityScaling {
  float offset, gain;
  float zero_replacement = 0;  // in fluorescence, the value that replaces samples of 0
};

template <class Out, class In>
Out scale_sample(In value, IntensityScaling scaling) {
  if constexpr (std::is_integral_v<In> && sizeof(In) <= sizeof(Out)) {
    return value;
  } else {
    const float level = (value - scaling.offset) * scaling.gain + 0.5f;
    constexpr float kMaxLevel = static_cast<Out>(-1);
    return static_cast<Out>(level > 0 ? std::min(level, kMaxLevel) : 0);
  }
}

struct ValueRange {
  double low, high;
};

// Throws std::invalid_argument for NaN or infinite values.
ValueRange compute_value_range(const Image& image, int first_channel, int end_channel);

// Returns the scaling for the bit depth that the values use, which for a 12-bit camera is less than
// that of their type. Throws std::invalid_argument for values that cannot be intensities.
IntensityScaling compute_uint8_scaling(const Image& image);

struct GrayImage {
  const uint16_t* data;
  int width, height;

  const uint16_t* get_row(int y) const { return data + ptrdiff_t{y} * width; }
};

// Each result is valid until the next call.
class ImageConverter {
 public:
  // Replicates a single channel to all three.
  Image convert_to_rgb(const Image& image, IntensityScaling scaling, ThreadPool& pool);
  // Returns the mean of the channels, from 0 to 255.
  GrayImage convert_to_gray(const Image& image, IntensityScaling scaling, ThreadPool& pool);

 private:
  ScratchBuffer<uint8_t> rgb_buffer_;
  ScratchBuffer<uint16_t> gray_buffer_;
};

}  // namespace greenseg
