// Runs a model on a few crops at one candidate scale, and scores that scale.
#pragma once

#include <cmath>

#include "calibration/crop_sampler.h"

namespace greenseg {

// Defines the typical nuclear diameter: the 70th percentile of area equals this times its square.
constexpr double kAreaPerSquareDiameter = 1.11;

// An object's margin is its confidence above the level of background texture and haze, from 0 to 1.
struct ScaleEvaluation {
  double nucleus_count = 0;   // weighted by confidence
  double weighted_count = 0;  // weighted by the squared margin
  // The fraction of the crops that is covered, weighted by the squared margin.
  double weighted_coverage = 0;
  double mean_margin = 0;  // weighted by area
  double size_error = 0;   // in log-scale steps; positive if the nuclei are smaller than expected

  // Coverage alone would favor large objects, and count alone would favor small ones.
  double compute_strength() const { return std::sqrt(weighted_coverage * weighted_count); }
};

class ScaleEvaluator {
 public:
  explicit ScaleEvaluator(const Model& model)
      : model_(model), decoder_(model.decoder->make_state()) {}

  // `maps` are a mosaic of crops that are each `crop_width` wide.
  ScaleEvaluation evaluate_mosaic(const FeatureMap* maps, int crop_width, ThreadPool& pool);

 private:
  const Model& model_;
  GraphRunner runner_;
  std::unique_ptr<DecoderState> decoder_;
};

}  // namespace greenseg
