// Reports the instance decoder's confidence in an object.
#pragma once

#include "measure/measurement.h"

namespace greenseg {

class ConfidenceMeasurement : public Measurement {
 public:
  std::vector<Column> get_columns(const MeasurementContext&) const override {
    return {Column{"confidence"}};
  }
  double* measure_object(const MeasuredObject& object, const MeasurementContext&, double* row,
                         Profiler&) const override {
    *row = object.confidence;
    return row + 1;
  }
};

inline std::unique_ptr<Measurement> make_confidence_measurement(ParamDict&, const Preprocessor&) {
  return std::make_unique<ConfidenceMeasurement>();
}

}  // namespace greenseg
