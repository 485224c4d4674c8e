// Features of each nucleus's neighbors, including their class scores from the appearance stage.
#pragma once

#include "measure/classification/appearance.h"

namespace greenseg {

constexpr int kMaxClassCount = 16;
// The kernels weight the nearest neighbors, all neighbors within the radius, those of similar
// appearance, and those of similar context.
constexpr int kKernelCount = 4;

constexpr int get_neighbor_feature_count(int class_count) {
  return 3 + kKernelCount * (class_count + 2 * kKeyFeatureCount + 4);
}

struct NucleusFeatures {
  size_t count;
  int class_count;
  const Pose* poses;
  const int8_t* appearances;  // Each nucleus has a row of kAppearanceFeatureCount values.
  const int8_t* scores;       // Each nucleus has a row of log-odds.
};

// Computes the softmax of a row of scores.
void compute_class_probabilities(const int8_t* scores, int class_count, double* probabilities);

// Writes one row of `features` per nucleus. Neighbors beyond `radius_px` working pixels have no
// effect.
void compute_neighbor_features(const NucleusFeatures& nuclei, int radius_px, int8_t* features,
                               ThreadPool& thread_pool);

}  // namespace greenseg
