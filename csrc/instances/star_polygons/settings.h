// The parameters of the "outlines" decoder, and the layouts of the feature tables that its graphs
// read.
#pragma once

#include "engine/graph.h"
#include "instances/interleaved_maps.h"

namespace greenseg {

// Indices of the region features that later stages reuse. docs/model-format.md lists all features.
constexpr int kRegionArea = 0;
constexpr int kRegionRoundness = 3;
constexpr int kShapeFeatureCount = 24;
constexpr int kFeaturesPerChannel = 8;
constexpr int get_region_mean_index(int channel) {
  return kShapeFeatureCount + kFeaturesPerChannel * channel;
}
constexpr int kRegionFeatureCount = get_region_mean_index(kChannelCount);

constexpr int kRaySampleCount = 7;
constexpr int kRayPadding = 4;  // A graph may read this many rays on either side.

// A ray's features are the samples of each channel in order, followed by these.
enum RayFeature {
  kRadialOffset = kRaySampleCount * kChannelCount,
  kOppositeRadialOffset,
  kStepLength,
  kArea,
  kRoundness,
  kRegionScore,
  kMeanForeground,
  kMeanIntensity,
  kMeanSecondIntensity,
  kRayFeatureCount
};
// These are channel indices.
constexpr int kIntensityChannel = 2;
constexpr int kSecondIntensityChannel = 3;

constexpr int kOutlineFeatureCount = kRegionFeatureCount + 2 * kRaySampleCount * kChannelCount + 11;

struct OutlineSettings {
  int mask_level;       // Foreground values above this take part in the watershed.
  int min_basin_depth;  // Basins up to this depth are always merged.
  int max_union_depth;  // Deeper basins are never proposed as one nucleus.
  int min_area, max_area;
  int prefilter_min_score, prefilter_score_gap, min_instance_score;
  int min_visible_percent;
  Graph region_scorer;            // It maps region features to a score.
  std::vector<Graph> ray_graphs;  // Each maps ray features to a displacement and a confidence.
  Graph instance_scorer;          // It maps outline features to the instance score.
};

}  // namespace greenseg
