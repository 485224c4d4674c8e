// The results of a session's operations.
#pragma once

#include "energy/energy.h"
#include "measure/classification/classifier.h"
#include "measure/positive.h"
#include "measure/region_statistics.h"
#include "session/warnings.h"
#include "tiling/image_assembler.h"

namespace greenseg {

// The result of segmenting an image, a slide's tile or a stack.
struct Result : Detections {
  std::vector<RegionStatistics> statistics;  // Of all included pixels, and then of each region.
  Appearances appearances;                   // Empty unless Options::appearances is set.
  PositiveRule positive;                     // The rule that was applied.
  QualityFlags quality;
  FocusMeasure focus;
  ImageCalibration calibration;
  Cost cost;
  Energy energy;
};

struct CalibrationResult {
  ImageCalibration calibration;
  Cost cost;
  Energy energy;
};

}  // namespace greenseg
