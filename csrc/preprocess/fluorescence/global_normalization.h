// The preprocessor "fluorescence" subtracts the background, and normalizes by the range and noise
// of the full image.
#pragma once

#include "preprocess/preprocessor.h"

namespace greenseg {

std::unique_ptr<Preprocessor> read_global_fluorescence(ParamDict& params);

}  // namespace greenseg
