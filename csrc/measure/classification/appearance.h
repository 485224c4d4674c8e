// The appearance features of one nucleus for classification: its shape, its chromatin, a patch
// aligned with its major axis, and the tissue context. docs/model-format.md lists the features.
#pragma once

#include "base/rle_mask.h"
#include "engine/feature_table.h"
#include "measure/classification/context_integral_image.h"

namespace greenseg {

constexpr int kAppearanceFeatureCount = 279;
// The features depend on working pixels up to this distance from the centroid.
constexpr int kAppearanceRadiusPx = 18 * ContextIntegralImage::kBlockSize;

// Indices of the leading features, by which neighbors are compared.
enum KeyFeature {
  kSize,
  kWidth,
  kElongation,
  kInnerFirstMean,
  kInnerFirstDeviation,
  kInnerSecondMean,
  kInnerGradient,
  kOuterFirstMean,
  kOuterSecondMean,
  kKeyFeatureCount
};

// The position is in working pixels from the slide's origin. The axis is 128 times the unit vector
// at twice the major axis's angle.
struct Pose {
  int32_t y, x, axis_cos, axis_sin;
};

struct AppearanceInputs {
  ClassFeatureMaps feature_maps;
  const Image& image;  // This is the window that is segmented.
  const uint32_t* labels;
  const ContextIntegralImage& context;
};

// Writes kAppearanceFeatureCount values to `features`, and returns the pose. `shape` is the
// nucleus's row of the measurement table.
Pose compute_appearance_features(const AppearanceInputs& inputs, const RleMask& runs,
                                 const double* shape, double confidence, int8_t* features,
                                 Profiler& profiler);

}  // namespace greenseg
