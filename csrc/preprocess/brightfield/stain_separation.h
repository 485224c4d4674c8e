// Converts 8-bit RGB to hematoxylin, eosin and density maps at the working scale.
#pragma once

#include "base/grid.h"
#include "base/thread_pool.h"
#include "preprocess/brightfield/macenko.h"

namespace greenseg {

// Averages color over each working pixel, then separates the stains.
void separate_stains(const Image& image, const Grid& grid, const StainTransform& transform,
                     const FeatureMap* maps, ThreadPool& pool);

}  // namespace greenseg
