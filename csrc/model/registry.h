// Constructs the components that a model file names.
#pragma once

#include "instances/instance_decoder.h"
#include "measure/measurement.h"

namespace greenseg {

// These read the "input" and "method" sections. They throw ModelError for an unregistered type.
std::unique_ptr<Preprocessor> read_preprocessor(ParamDict& params);
std::unique_ptr<InstanceDecoder> read_decoder(ParamDict& params);

// Takes the model's root section, because a measurement may have a separate section.
Measurements read_measurements(ParamDict& model_params, const Preprocessor& preprocessor);

}  // namespace greenseg
