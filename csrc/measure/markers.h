// Measures the distribution of each fluorescence channel in the nucleus, and the local background.
#pragma once

#include "measure/measurement.h"
#include "measure/table.h"

namespace greenseg {

std::unique_ptr<Measurement> make_marker_measurement(ParamDict& model_params,
                                                     const Preprocessor& preprocessor);

// Returns whether, in some channel, several nuclei have at least half their pixels at the maximum
// value.
bool has_saturated_marker(const MeasurementTable& table, int channel_count);

}  // namespace greenseg
