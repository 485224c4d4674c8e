// Measures an object's optical density of each stain, or its intensity in each channel.
#pragma once

#include "measure/measurement.h"

namespace greenseg {

std::unique_ptr<Measurement> make_intensity_measurement(ParamDict& model_params,
                                                        const Preprocessor& preprocessor);

// Creates the corresponding measurement for the ring around an object. The ring may be empty.
std::unique_ptr<Measurement> make_ring_intensity_measurement(const Preprocessor& preprocessor);

}  // namespace greenseg
