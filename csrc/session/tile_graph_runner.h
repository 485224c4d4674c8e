// Runs a model's pixel graph over the segment box of a tile.
#pragma once

#include "model/model.h"

namespace greenseg {

class TileGraphRunner {
 public:
  // Returns the instance decoder's maps over `box`, which is relative to `image`. Sets `grid` to
  // the part of the input maps' grid that they cover.
  std::vector<FeatureMap> predict_maps(const Model& model, const PreprocessedImage& input_maps,
                                       const Image& image, Box box, Grid& grid,
                                       ThreadPool& thread_pool);

 private:
  GraphRunner graph_runner_;
  PatchRunner patch_runner_;
  FeatureMaps cropped_maps_;
};

}  // namespace greenseg
