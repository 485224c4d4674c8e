// Computes statistics of the working grid in square blocks, each from that block's pixels alone.
#pragma once

#include "preprocess/fluorescence/float_image.h"
#include "preprocess/fluorescence/float_map.h"

namespace greenseg {

constexpr int kFineBlockSize = 4;     // working pixels per side
constexpr int kCoarseBlockSize = 16;  // working pixels per side

// `fine_means` has one value per fine block, and the other maps have one per coarse block.
struct BlockStatistics {
  FloatMap fine_means;
  // The highest level that 2 x 2 fine blocks all attain, which excludes lines and specks.
  FloatMap peak;
  FloatMap minimum;          // the lowest fine mean
  FloatMap nonzero_minimum;  // the same over fine blocks without zero samples, or kMaxIntensity
  FloatMap noise;  // approximately a pixel's standard deviation; 0 if all pixels are equal
};

// `resampled` is `source` on `grid`, padded to complete coarse blocks.
BlockStatistics compute_block_statistics(FloatImage source, const ResampledChannel& resampled,
                                         const Grid& grid, ThreadPool& pool);

}  // namespace greenseg
