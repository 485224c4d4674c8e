// The preprocessors "local stains" and "local immunostains" use a fixed stain matrix, and normalize
// by the local white point and the density of nearby nuclei.
#pragma once

#include "preprocess/preprocessor.h"

namespace greenseg {

std::unique_ptr<Preprocessor> read_local_stains(ParamDict& params);
std::unique_ptr<Preprocessor> read_local_immunostains(ParamDict& params);

}  // namespace greenseg
