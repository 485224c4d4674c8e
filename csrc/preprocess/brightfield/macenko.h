// Stain separation after Macenko et al. (2009), fitted once for an image or a slide.
//
// The fit uses doubles, but only + - * / and sqrt, which IEEE 754 defines to the last bit. With
// contraction disabled in the build, it produces the same integers on every CPU.
#pragma once

#include "base/image.h"
#include "base/profiler.h"
#include "preprocess/stain_matrix.h"

namespace greenseg {

constexpr int kStainMapCount = 3;        // hematoxylin, eosin, density
constexpr int kStainSpan = 160;          // map levels from no stain to the top of the fitted range
constexpr int kMaxStainWeight = 90'000;  // keeps all sums within 32 bits

struct MacenkoSettings {
  StainMatrix stains;
  double min_tissue_density;  // pixels up to this optical density are background
  std::array<double, kStainMapCount> min_ranges;
  double min_range_ratio;  // of the hematoxylin range to the eosin range
};

// map value = (bias + sum of weight * density of each channel) >> 16
struct StainTransform {
  std::array<std::array<int32_t, 3>, kStainMapCount> weights;
  std::array<int32_t, kStainMapCount> bias;
};

// `image` must be 8-bit RGB.
StainTransform fit_stain_transform(const Image& image, const MacenkoSettings& settings,
                                   Profiler& profiler);

}  // namespace greenseg
