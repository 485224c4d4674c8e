// NS-GUSL's low-confidence sample binarization (LCSB), which reclassifies the pixels that have low
// confidence after the last level. Its features are computed at those pixels only.
#pragma once

#include "engine/feature_table.h"
#include "instances/mask/texture.h"

namespace greenseg {

constexpr int kLcsbFeatureCount = kLcsbSide * kLcsbSide + kTextureFeatureCount;

// The graph reclassifies the pixels where low <= foreground <= high.
struct LcsbSettings {
  int low, high;
  Graph graph;  // It maps a pixel's neighborhood and texture features to a foreground value.
};

// Fills entry i of `table` with the neighborhood of the pixel at flat index pixel_indices[i], in
// raster order, followed by its texture features.
void compute_lcsb_features(const FeatureMap& image, const int* pixel_indices, int count,
                           FeatureTable& table, Profiler& profiler);

class LcsbBinarizer {
 public:
  // Returns a copy of `foreground` with the low-confidence pixels reclassified. The copy is valid
  // until the next call.
  FeatureMap refine_foreground(const FeatureMap& foreground, const FeatureMap& image,
                               const LcsbSettings& lcsb, ThreadPool& thread_pool);

 private:
  FeatureMaps refined_;
  std::vector<FeatureTable> tables_;
};

}  // namespace greenseg
