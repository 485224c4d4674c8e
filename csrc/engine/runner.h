// Runs a graph on feature maps of any size, in strips that fit in the cache.
#pragma once

#include <optional>

#include "base/image.h"
#include "base/thread_pool.h"
#include "engine/graph.h"

namespace greenseg {

// The profiler stages to which a graph's forests and its other operations are attributed.
struct GraphStages {
  Stage feature_stage;
  Stage forest_stage;
};

// The stored window of a feature map, and its position in the full map.
struct StoredMap {
  FeatureMap map;
  int left = 0;
  int top = 0;

  int8_t* get_pixel(int y, int x) const { return map.get_row(y - top) + (x - left); }
};

class GraphRunner {
 public:
  // All inputs must have the same size. The outputs remain valid until this runner's next run. If
  // `roi` is given, only its dependencies are computed and stored, and the outputs are cropped to
  // it.
  const std::vector<FeatureMap>& run(const Graph& graph, const FeatureMap* inputs, ThreadPool& pool,
                                     GraphStages stages, std::optional<Box> roi = {});

  // Runs the graph on one thread, for use inside a job of a thread pool.
  const std::vector<FeatureMap>& run(const Graph& graph, const FeatureMap* inputs, Worker& worker,
                                     GraphStages stages);

 private:
  void allocate_maps(const Graph& graph, const FeatureMap* inputs, Box roi);
  const std::vector<FeatureMap>& collect_outputs(const Graph& graph, Box roi);

  ScratchBuffer<int8_t> storage_;
  std::vector<uint64_t> slot_offsets_;  // the offset of each slot in `storage_`
  std::vector<StoredMap> maps_;
  std::vector<FeatureMap> outputs_;
  FeatureMaps cropped_outputs_;
};

}  // namespace greenseg
