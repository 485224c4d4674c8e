// Convex hulls of pixel centers.
#pragma once

#include "base/rle_mask.h"

namespace greenseg {

// Returns the number of pixels whose centers lie within the convex hull of a connected component.
int64_t count_hull_pixels(const RleMask& component);

}  // namespace greenseg
