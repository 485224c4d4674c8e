// Converts one fluorescence channel to uint16.
#pragma once

#include "preprocess/convert.h"

namespace greenseg {

// Stitching, registration and scanners write zeros where there is no data. Returns a background
// level to replace them with if the background is clearly above zero, and otherwise 0.
float estimate_zero_replacement(const Image& image, int channel);

// Returns a scaling that preserves integers, and maps the range of floats to 16 bits.
IntensityScaling compute_uint16_scaling(const Image& image, int channel);

// Clamps each pixel to the maximum of its four neighbors, which removes hot pixels. The result is
// stored in `buffer`.
GrayImage despeckle_to_uint16(const Image& image, int channel, IntensityScaling scaling,
                              uint16_t* buffer, ThreadPool& pool);

}  // namespace greenseg
