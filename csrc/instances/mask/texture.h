// Texture features of one pixel's neighborhood, for the LCSB. docs/model-format.md gives their
// scaling.
#pragma once

#include "engine/feature_table.h"

namespace greenseg {

constexpr int kLcsbSide = 11;

struct FeatureGroup {
  const char* name;
  int count;
};
constexpr FeatureGroup kTextureGroups[] = {
    {"LBP at radius 1", 10}, {"LBP at radius 2", 18}, {"Haralick texture", 13}, {"HOG", 9}};
constexpr int kTextureFeatureCount = 50;

// Rows are padded so that a full vector can be loaded starting at any pixel of a row.
using Patch = int8_t[kLcsbSide][32];

// Writes kTextureFeatureCount values: two LBP histograms, Haralick's 13 features and one HOG cell.
void compute_texture_features(const Patch& patch, FeatureWriter& features, Profiler& profiler);

}  // namespace greenseg
