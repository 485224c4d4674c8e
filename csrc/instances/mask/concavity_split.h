// NS-GUSL's convex-hull splitting, which cuts a component of low solidity between its concavities.
#pragma once

#include "base/profiler.h"
#include "base/rle_mask.h"

namespace greenseg {

struct SplitSettings {
  int min_area;
  // A component that fills at least this percentage of its convex hull is never cut.
  int max_solidity_percent;
  // This is the lower limit on the summed depth of a cut's two concavities, relative to its length.
  int min_depth_to_length_percent;
};

// Appends the parts to `parts`, or the component itself if it is not split.
void split_at_concavities(RleMask component, const SplitSettings& settings,
                          std::vector<RleMask>& parts, Profiler& profiler);

}  // namespace greenseg
