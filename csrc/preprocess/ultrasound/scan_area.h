// Locates the scan within an ultrasound frame.
#pragma once

#include "preprocess/convert.h"

namespace greenseg {

// Returns the largest foreground rectangle, which excludes the black margins and their text.
Box find_scan_area(GrayImage frame, Profiler& profiler);

}  // namespace greenseg
