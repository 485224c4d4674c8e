// NeuronAlg's split-merge step, which assumes that all nuclei of an image have a similar size.
#pragma once

#include <array>

#include "instances/regions.h"

namespace greenseg {

// Lengths are in working pixels.
struct AgentSettings {
  int min_threshold;    // This is a lower bound on Otsu's threshold.
  int min_basin_depth;  // The unit is 1/2 pixel of distance from the mask boundary.
  int min_area;
  int split_percent, merge_percent;  // Both are relative to the mean area.
  int window_count;                  // A window is 5 ms. With 0 windows the agents do not move.
  int otsu_margin_px;  // The final threshold extends this far beyond the agents; 0 disables it.
};

using Histogram256 = std::array<int64_t, 256>;

// Returns Otsu's threshold, as the last bin of the lower class.
int compute_otsu_threshold(const Histogram256& histogram);

// Clears `labels` and writes i + 1 to the pixels of region i.
void write_labels(const std::vector<RleMask>& regions, PaddedImage& labels);

// Splits regions above split_percent of the mean area by thresholding `values`, or their distance
// transform if `values` is null. Merges each region below merge_percent into the neighbor with the
// longest shared boundary. `labels` is scratch memory of the image's size.
std::vector<RleMask> split_and_merge_regions(std::vector<RleMask> regions, const FeatureMap* values,
                                             const AgentSettings& settings, PaddedImage& labels,
                                             ThreadPool& thread_pool);

}  // namespace greenseg
