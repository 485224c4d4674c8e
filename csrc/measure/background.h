// The local background of each fluorescence channel, estimated from the darkest blocks near a
// nucleus.
#pragma once

#include "base/image.h"
#include "base/thread_pool.h"

namespace greenseg {

class BackgroundEstimator {
 public:
  // Computes the means of small blocks, spaced half of `diameter_px` apart on a lattice anchored to
  // the origin.
  void sample_blocks(const Image& image, double diameter_px, ThreadPool& thread_pool);

  // Returns the lowest decile of the block means within three diameters of pixel (y, x) of the
  // sampled image. Cytoplasm may fill most of the space between nuclei, so the median would be too
  // high.
  double estimate_level(int y, int x, int channel) const;

 private:
  int step_ = 1;
  int left_ = 0;
  int top_ = 0;
  int column_count_ = 0;
  int row_count_ = 0;
  std::vector<float> means_;  // The order is channel, row, column.
};

}  // namespace greenseg
