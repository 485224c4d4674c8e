// Shared code of the decoders whose instances are run-length masks on the working grid.
#pragma once

#include "instances/instance_decoder.h"

namespace greenseg {

class RegionDecoderState : public DecoderState {
 public:
  int get_instance_count() const override { return static_cast<int>(regions_.size()); }
  void rasterize_instance(int instance_index, const Grid& grid, const Image& image,
                          RleMask& runs) const override {
    resample_mask_to_source(regions_.rbegin()[instance_index], grid, image, runs);
  }

 protected:
  double compute_instance_mean(int instance_index, const FeatureMap& map) const {
    const RleMask& region = regions_.rbegin()[instance_index];
    int64_t sum = 0;
    for (const Run& run : region)
      sum = std::accumulate(map.get_row(run.y) + run.begin, map.get_row(run.y) + run.end, sum);
    return static_cast<double>(sum) / compute_area(region);
  }

  std::vector<RleMask> regions_;  // Where regions overlap, the lower index has priority.
};

// Calls `callback(region, output, worker)` for each region in parallel, and returns the
// concatenation of the regions that the calls append to `output`.
template <class Callback>
std::vector<RleMask> flat_map_regions(std::vector<RleMask>& regions, ThreadPool& thread_pool,
                                      Stage stage, Callback callback) {
  constexpr int kGrainSize = 8;
  std::vector<std::vector<RleMask>> chunk_outputs(ceil_div(regions.size(), kGrainSize));
  thread_pool.parallel_for(static_cast<int>(regions.size()), kGrainSize, stage,
                           [&](Worker& worker, int begin, int end) {
                             for (int i = begin; i < end; ++i)
                               callback(regions[i], chunk_outputs[begin / kGrainSize], worker);
                           });
  std::vector<RleMask> concatenated;
  for (auto& output : chunk_outputs)
    std::move(output.begin(), output.end(), std::back_inserter(concatenated));
  return concatenated;
}

}  // namespace greenseg
