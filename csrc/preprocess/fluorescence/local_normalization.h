// The preprocessor "local fluorescence" normalizes by the local background, noise and contrast.
#pragma once

#include "preprocess/preprocessor.h"

namespace greenseg {

std::unique_ptr<Preprocessor> read_local_fluorescence(ParamDict& params);

}  // namespace greenseg
