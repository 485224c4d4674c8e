// Converts 8-bit RGB to locally normalized stain maps at the working scale.
//
// No parameter is fitted to the full image: a map's pixel depends only on the source within
// kLocalStainRadius working pixels, so an artifact cannot change distant detections.
#pragma once

#include "base/grid.h"
#include "preprocess/brightfield/local_white_point.h"

namespace greenseg {

// Stains are measured against the local white point. A concentration of zero has the value -96.
enum LocalStainMap {
  kHematoxylinMap,  // these three are compressed by asinh
  kSecondStainMap,
  kDensityMap,
  kRelativeHematoxylinMap,  // these three are linear, divided by the density of nearby nuclei
  kRelativeDensityMap,
  kRelativeResidualMap,  // 0 for any mixture of the two stains
  kShadingMap,           // the optical density of the local white point
  kLocalStainMapCount
};

class LocalStainNormalizer {
 public:
  void compute_maps(const Image& image, const Grid& grid, const LocalStainSettings& settings,
                    const FeatureMap* maps, ThreadPool& pool);

 private:
  ScratchBuffer<uint32_t> colors_;
  ScratchBuffer<ColorExtrema> block_extrema_;
  LocalWhitePoint white_point_;
};

}  // namespace greenseg
