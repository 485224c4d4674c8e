// The preprocessor "stains" computes hematoxylin, eosin and density maps from a Macenko fit to the
// full image.
#pragma once

#include "preprocess/preprocessor.h"

namespace greenseg {

std::unique_ptr<Preprocessor> read_macenko_stains(ParamDict& params);

}  // namespace greenseg
