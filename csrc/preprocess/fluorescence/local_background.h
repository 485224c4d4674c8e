// Estimates the background, noise and contrast around each coarse block. The estimates are rank
// statistics, so they are robust to a few outlier blocks.
#pragma once

#include "preprocess/fluorescence/block_statistics.h"

namespace greenseg {

constexpr int kLocalBackgroundRadiusBlocks = 7;

// Each map has one value per coarse block. A block's contrast is its peak level above the adjacent
// background.
struct LocalBackground {
  FloatMap background;
  FloatMap noise;                // a pixel's standard deviation
  FloatMap background_contrast;  // the contrast of the low-contrast blocks
  FloatMap foreground_contrast;  // the contrast of the blocks that exceed the noise
};

LocalBackground estimate_local_background(const BlockStatistics& blocks, ThreadPool& pool);

}  // namespace greenseg
