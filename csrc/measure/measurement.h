// A measurement computes some table columns for each object, in source pixels. docs/outputs.md
// defines them.
#pragma once

#include "base/profiler.h"
#include "base/rle_mask.h"
#include "measure/background.h"
#include "measure/table.h"
#include "measure/tissue.h"
#include "preprocess/preprocessor.h"

namespace greenseg {

struct MeasuredObject {
  const RleMask& mask;  // The mask is one connected component.
  double confidence;
};

// The image data that measurements read.
struct MeasurementContext {
  Image image;                   // This is the window that is segmented.
  Box image_bounds;              // This is all available image data, relative to the window.
  const TissueDetector& tissue;  // It applies to bright-field images.
  const BackgroundEstimator& background_estimator;  // It applies to fluorescence images.
};

// A measurement is immutable and belongs to a model.
class Measurement {
 public:
  virtual ~Measurement() = default;

  virtual std::vector<Column> get_columns(const MeasurementContext& context) const = 0;

  // Writes one value per column to `row`, and returns the pointer past the last value.
  virtual double* measure_object(const MeasuredObject& object, const MeasurementContext& context,
                                 double* row, Profiler& profiler) const = 0;
};

using Measurements = std::vector<std::unique_ptr<Measurement>>;

}  // namespace greenseg
