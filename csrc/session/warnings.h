// Detects conditions that make a result unreliable without making it invalid.
#pragma once

#include "calibration/calibration.h"

namespace greenseg {

// docs/outputs.md explains each warning.
struct QualityFlags {
  bool is_modality_mismatch = false;
  const Modality* similar_modality = nullptr;  // Another modality that the image may have.
  bool is_scale_uncertain = false;
  bool is_out_of_focus = false;
  bool is_saturated = false;
};

// Returns the flags that follow from `calibration`. A scale from the prior is reported only if
// objects were detected with it.
QualityFlags get_calibration_flags(const ImageCalibration& calibration, bool has_objects);

// Measures the width of the strong edges in the first input map, accumulated over tiles.
class FocusMeasure {
 public:
  // `box` is relative to the image that `image_grid` covers.
  void add_tile(const PreprocessedImage& input_maps, const Grid& image_grid, Box box,
                Profiler& profiler);

  FocusMeasure& operator+=(const FocusMeasure& other);

  // Returns the squared difference over 2 pixels divided by that over 6: 1/3 for a sharp edge and
  // 1/9 for a long gradient. Returns NaN if there are too few edges.
  double compute_sharpness() const;

  bool is_out_of_focus(const Modality& modality) const {
    return compute_sharpness() < modality.min_sharpness;
  }

 private:
  int64_t narrow_square_sum_ = 0;
  int64_t wide_square_sum_ = 0;
  int64_t edge_count_ = 0;
};

// Returns whether many pixels of the objects are clipped at the camera's maximum.
bool is_saturated(const Image& image, int channel, const uint32_t* labels, Profiler& profiler);

}  // namespace greenseg
