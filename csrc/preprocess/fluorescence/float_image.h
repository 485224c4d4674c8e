// One fluorescence channel as floats in the source's unit, at the source and the working scale.
#pragma once

#include "base/grid.h"
#include "base/thread_pool.h"

namespace greenseg {

// Samples are clamped to kMaxIntensity, and differences below kMinIntensity count as zero. Within
// these limits, no sum or ratio in this directory overflows.
constexpr float kMaxIntensity = 0x1p60f;
constexpr float kMinIntensity = 0x1p-60f;

struct FloatImage {
  const float* data = nullptr;
  int width = 0;
  int height = 0;
  bool may_have_zeros = true;

  const float* get_row(int y) const { return data + ptrdiff_t{y} * width; }
};

// Clamps each pixel to the maximum of its four neighbors, which removes hot pixels. The result is
// stored in `buffer`. Throws std::invalid_argument if a sample is NaN or infinite.
FloatImage despeckle_to_float(const Image& image, int channel, ScratchBuffer<float>& buffer,
                              ThreadPool& pool);

struct ResampledChannel {
  FloatImage mean;
  FloatImage zero_fraction;  // the fraction of each pixel's samples that are exactly zero
};

// Averages over each working pixel, which is bilinear when upsampling. The result is padded by
// mirroring until its sides are multiples of `size_multiple`, and is stored in `buffer`.
ResampledChannel resample_channel(FloatImage source, const Grid& grid, int size_multiple,
                                  ScratchBuffer<float>& buffer, ThreadPool& pool);

}  // namespace greenseg
