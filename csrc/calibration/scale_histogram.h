// Combines the scale estimator's histogram with a prior. A log scale is a pixel size in steps of
// 1/kStepsPerOctave octave, relative to the model's default pixel size.
#pragma once

#include "calibration/calibration.h"

namespace greenseg {

struct ScaleHistogram {
  int first_log_scale;  // of bin 0
  // Each weight approximates the fraction of the crops that nuclei of that scale cover.
  std::vector<double> weights;
};

// The prior is uniform within `half_width` of `center`, and decays beyond that.
struct ScalePrior {
  ScalePrior(const Model& model, const CalibrationOptions& options);
  double compute_weight(double log_scale) const;

  double center, half_width;
  double default_log_scale = 0;  // the estimate for an empty histogram
};

struct PosteriorPeak {
  double log_scale;  // a continuous function of the histogram
  double support;    // the height of the highest peak, relative to the minimum significant height
};

PosteriorPeak find_peak(const ScaleHistogram& histogram, const ScalePrior& prior);

// Returns the histogram without the weights at and near `log_scale`.
ScaleHistogram suppress_peak(ScaleHistogram histogram, double log_scale);

// Returns the pixel size for `log_scale`, clamped to the model's range.
double compute_pixel_nm(const ScaleConfig& scales, double log_scale);

}  // namespace greenseg
