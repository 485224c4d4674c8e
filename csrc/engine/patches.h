// Runs a graph on overlapping square patches, as NS-GUSL does, and stitches its outputs.
#pragma once

#include "base/grid.h"
#include "engine/runner.h"

namespace greenseg {

struct PatchLayout {
  int side = 0;  // 0 makes the full image one patch
  int overlap = 0;
};

struct PatchSpan {
  int begin, end;
};

// Returns the patches along an axis of `length` pixels, which starts `first_index` pixels from the
// grid's anchor. A patch starts every side - overlap pixels from the anchor.
std::vector<PatchSpan> compute_patch_spans(PatchLayout layout, int length, int64_t first_index);

class PatchRunner {
 public:
  // Output 0 holds log-odds, which are averaged as probabilities where patches overlap. The other
  // outputs are copied.
  std::vector<FeatureMap> run(const Graph& graph, const FeatureMap* inputs, const Grid& grid,
                              PatchLayout layout, ThreadPool& pool);

 private:
  struct Scratch {
    FeatureMaps inputs;
    GraphRunner runner;
  };
  std::vector<Scratch> scratch_;
  FeatureMaps outputs_;
  ScratchBuffer<uint32_t> accumulators_;
};

}  // namespace greenseg
