// Selects the few small crops of an image on which its scale is estimated.
#pragma once

#include "model/model.h"

namespace greenseg {

constexpr int kCropSide = 96;  // working pixels

// A location that may contain nuclei.
struct CropProposal {
  int64_t x, y;  // the center, in source pixels from the grid's origin, times kSpacingOne
  int group;     // adjacent proposals have the same group
  int64_t score;
};

struct CropSelection {
  std::vector<Box> boxes;
  double sampling_bias = 1;  // the mean score of the selected proposals divided by that of all
};

// Returns up to `max_count` crops of equal size around the best proposals, or the full grid if that
// is no larger.
CropSelection select_crops(const Grid& grid, size_t max_count, std::vector<CropProposal> proposals);

// Returns the boxes of `target_grid` that cover the same image regions as `crops` in `source_grid`.
// All crops must have the same size.
std::vector<Box> rescale_crops(std::vector<Box> crops, const Grid& source_grid,
                               const Grid& target_grid);

// Returns one proposal per quadrant of each crop. `presence` is a map of the crops' mosaic at
// pyramid level `level`.
std::vector<CropProposal> propose_crops(const Grid& grid, const std::vector<Box>& crops,
                                        const FeatureMap& presence, int level);

// Concatenates the crops' feature maps horizontally, so that a graph fills its SIMD vectors.
class CropMosaic {
 public:
  CropMosaic(const Model& model, PreprocessorState& preprocessor_state)
      : model_(model), preprocessor_state_(preprocessor_state) {}

  // Returns the maps for the image that the preprocessor loaded last. They are valid until the next
  // call.
  const FeatureMap* compute_maps(const Grid& grid, const std::vector<Box>& crops,
                                 const Calibration& calibration, ThreadPool& pool);

 private:
  const Model& model_;
  PreprocessorState& preprocessor_state_;
  FeatureMaps maps_;
};

}  // namespace greenseg
