// Optical densities, and their decomposition into two stains.
#pragma once

#include <array>
#include <cmath>

#include "base/param_dict.h"

namespace greenseg {

constexpr int kDensityOne = 1024;  // optical densities are natural logarithms in this fixed point

// This offset is added to each value before the logarithm, so that noise in the darkest pixels is
// not amplified.
constexpr int kFlare = 8;

// Returns -ln((value + flare) / (255 + flare)) for each 8-bit value.
std::array<int32_t, 256> make_density_table(int flare);

using ColorVector = std::array<double, 3>;

inline double dot(const ColorVector& a, const ColorVector& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

// Returns p * a + q * b.
inline ColorVector add_weighted(double p, const ColorVector& a, double q, const ColorVector& b) {
  return {p * a[0] + q * b[0], p * a[1] + q * b[1], p * a[2] + q * b[2]};
}

inline ColorVector normalize_color(const ColorVector& a) {
  return add_weighted(1 / std::sqrt(dot(a, a) + 1e-30), a, 0, a);
}

struct StainMatrix {
  ColorVector hematoxylin,
      second_stain;  // unit optical densities; the second stain is eosin or DAB

  // Returns the unit vector orthogonal to both stains. Gray and green have a positive component.
  ColorVector compute_residual_stain() const {
    const ColorVector& a = hematoxylin;
    const ColorVector& b = second_stain;
    return normalize_color(
        {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]});
  }
};

// These are Ruifrok and Johnston's vectors, which are also QuPath's defaults.
inline constexpr StainMatrix kHematoxylinAndDab{{0.651, 0.701, 0.290}, {0.269, 0.568, 0.778}};

StainMatrix read_h_and_e(ParamDict& params);
StainMatrix read_hematoxylin_and_dab(ParamDict& params);

// Returns the two rows of the least-squares map from an optical density to stain concentrations.
std::array<ColorVector, 2> compute_unmixing_matrix(const ColorVector& first_stain,
                                                   const ColorVector& second_stain);

}  // namespace greenseg
