// Resampling by area averaging, which is equivalent to bilinear interpolation when upsampling.
#pragma once

#include "base/grid.h"
#include "preprocess/convert.h"

namespace greenseg {

constexpr int kWeightOne = 256;

// Lists, for each working pixel along one axis, `tap_count` consecutive source pixels and their
// weights.
struct ResamplingFilter {
  int tap_count;
  std::vector<int> starts;
  std::vector<uint16_t> weights;

  ResamplingFilter(const GridAxis& axis, int source_size);
};

// Writes grid.size() values, in 1/kWeightOne of the source's unit.
void resample_gray(GrayImage source, const Grid& grid, int32_t* out, ThreadPool& pool);

}  // namespace greenseg
