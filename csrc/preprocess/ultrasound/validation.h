// Distinguishes ultrasound frames from color images.
#pragma once

#include "base/image.h"
#include "base/profiler.h"

namespace greenseg {

// Throws ModalityMismatchError for an image of another modality.
void validate_ultrasound_frame(const Image& image, Profiler& profiler);

}  // namespace greenseg
