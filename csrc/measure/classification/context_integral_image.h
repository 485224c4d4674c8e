// The tissue context of a nucleus: an integral image that gives sums of intensity, texture and
// orientation over squares of any size.
#pragma once

#include "base/grid.h"
#include "base/thread_pool.h"

namespace greenseg {

// The feature maps that classification reads, all on one grid. For stains they include hematoxylin,
// the second stain, optical density, and hematoxylin relative to nearby nuclei.
struct ClassFeatureMaps {
  static constexpr int kMapCount = 5;
  const FeatureMap* maps;
  Grid grid;
};

class ContextIntegralImage {
 public:
  static constexpr int kBlockSize = 4;  // The unit is working pixels.
  enum Sum {
    kPixelCount,
    kFirstMap,
    kSecondMap,
    kThirdMap,
    kNuclearCount,  // Counts the pixels that resemble nuclei.
    kDarkNuclearCount,
    kFirstMapInNuclei,
    kSecondMapInNuclei,
    kBackgroundCount,
    kFirstGradient,
    kSecondGradient,
    kGradientInNuclei,
    kTensorTrace,  // The structure tensor has three sums: its trace, xx - yy, and 2 xy.
    kTensorDifference,
    kTensorCross,
    kFifthMap,
    kSumCount
  };
  using Sums = std::array<int32_t, kSumCount>;

  // Builds the integral image over `roi` of the maps.
  void compute_totals(const ClassFeatureMaps& feature_maps, Box roi, ThreadPool& thread_pool);

  // Returns the sums over the blocks within `radius` blocks of working pixel (y, x), clipped to the
  // `roi` of compute_totals().
  Sums get_window_sums(int y, int x, int radius) const;

 private:
  using Totals = std::array<uint32_t, kSumCount>;

  int left_ = 0;
  int top_ = 0;
  int column_count_ = 0;
  int row_count_ = 0;
  ScratchBuffer<Totals> storage_;
  // Each element sums all blocks above and to the left of it. The sums may wrap modulo 2^32.
  Totals* totals_ = nullptr;
};

}  // namespace greenseg
