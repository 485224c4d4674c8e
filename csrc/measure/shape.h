// Measures an object's position, size and shape.
#pragma once

#include "measure/measurement.h"

namespace greenseg {

std::unique_ptr<Measurement> make_shape_measurement(ParamDict& model_params,
                                                    const Preprocessor& preprocessor);

}  // namespace greenseg
