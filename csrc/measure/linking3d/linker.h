// Links the 2D sections of a stack into 3D objects. Three small forests predict which sections
// belong to a nucleus and its size in them, which overlapping sections belong to the same nucleus,
// and which 3D objects to keep.
#pragma once

#include "engine/feature_table.h"
#include "measure/linking3d/sections.h"

namespace greenseg {

constexpr int kSectionFeatureCount = kIntrinsicFeatureCount + 18;
constexpr int kLinkFeatureCount = 2 * kSectionFeatureCount + 7;
constexpr int kObject3dFeatureCount = 14;

// The outputs of the section graph.
enum SectionHead {
  kMembership,     // This is the log-odds that the section belongs to a nucleus.
  kLogScale,       // This is log2(true radius / detected radius), in units of 1/64.
  kEarlierExtent,  // These count the further planes that the nucleus spans, in units of 1/16.
  kLaterExtent,
  kSectionHeadCount
};

// The linker's graphs, which are immutable and belong to a model.
struct LinkerModel {
  explicit LinkerModel(ParamDict& params);

  Graph section_graph, link_graph, object_graph;
};

// One plane of a 3D object: a section's mask, scaled about its centroid.
struct Slice {
  int z, section;
  double scale;
  int object_index;  // The index starts at 0.
};

struct LinkResult {
  // The slices are sorted by z. Where two overlap, the earlier has priority.
  std::vector<Slice> slices;
  std::vector<double> confidences;  // Each 3D object has one.

  // These are the graphs' inputs, with one row per section, overlap and proposed 3D object.
  std::vector<int8_t> section_features, link_features, object_features;
};

// Links the sections. 3D objects are numbered in order of their first sections. The features are
// recorded only if `for_training` is set.
LinkResult link_sections(const SectionStack& sections, const LinkerModel& linker_model,
                         bool for_training, Worker& worker);

// Writes `id` to the pixels of the slice whose label is still 0, and returns those pixels.
RleMask rasterize_slice(const Slice& slice, const Section& section, uint32_t id, uint32_t* labels,
                        int width, int height);

}  // namespace greenseg
