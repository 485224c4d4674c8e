// The preprocessor "ultrasound" converts a frame to feature maps of a fixed size. The maps of image
// content come first, followed by those of pixel position.
#pragma once

#include "preprocess/preprocessor.h"

namespace greenseg {

std::unique_ptr<Preprocessor> read_ultrasound(ParamDict& params);

}  // namespace greenseg
