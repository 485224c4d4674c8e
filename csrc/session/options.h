// The options of one segmentation call.
#pragma once

#include "calibration/calibration.h"
#include "energy/energy.h"
#include "measure/annotations.h"
#include "measure/positive.h"

namespace greenseg {

struct Options : CalibrationOptions {
  bool classes = false;
  bool appearances = false;  // Returns the features on which a classifier is trained.
  double ring_px = 0;        // The width of the ring to measure around each nucleus, or 0.
  PositiveRule positive;
  std::shared_ptr<const Annotations> annotations = std::make_shared<Annotations>();

  int threads = 1;
  double scratch_bytes = 180e6;  // An image that needs more is segmented in tiles.
  EnergyOptions energy;
};

// Throws std::invalid_argument for options that are invalid for every image.
void check_options(const Model& model, const Options& options);

// Returns the options for an internal run that only detects objects: the resource options of
// `options`, and `calibration_options`.
Options make_detection_options(const Options& options,
                               const CalibrationOptions& calibration_options);

}  // namespace greenseg
