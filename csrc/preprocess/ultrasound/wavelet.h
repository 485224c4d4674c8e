// MedSaab-US's first stage: a two-level Daubechies-4 transform.
#pragma once

#include <functional>
#include <vector>

#include "base/profiler.h"

namespace greenseg {

// Visits the approximation, then the horizontal, vertical and diagonal details of level 2 and of
// level 1, each resized bilinearly to the size of the square image. The edges are mirrored.
void for_each_subband(const std::vector<float>& image, int side, Profiler& profiler,
                      const std::function<void(const std::vector<float>&)>& visit_subband);

}  // namespace greenseg
