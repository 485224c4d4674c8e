#include "preprocess/brightfield/hues.h"

#include "preprocess/stain_matrix.h"

namespace greenseg {

HueCounts::HueCounts(const ColorSamples& samples) {
  constexpr double kMinDensity = 0.25;
  constexpr double kMinBrownDensity = 0.55;  // color fringes have a lower density
  constexpr double kMinDeepBrownDensity = 0.9;
  // Eosin lies outside the plane spanned by hematoxylin and DAB, which the color temperature of the
  // lamp barely changes.
  constexpr double kMaxPinkResidual = -0.12;
  constexpr double kMaxDeepPinkResidual = -0.22;
  constexpr double kMaxStainResidual = 0.2;
  constexpr double kMinBlueRedDifference = 0.12;
  static const std::array<int32_t, 256> densities = make_density_table(kFlare);
  const ColorVector residual_stain = kHematoxylinAndDab.compute_residual_stain();
  for (const Rgb& color : samples.colors) {
    ColorVector density;
    for (int c = 0; c < 3; ++c)
      density[c] = (densities[color[c]] - densities[samples.white_point[c]]) / double{kDensityOne};
    const double length = std::sqrt(dot(density, density));
    if (length < kMinDensity) continue;
    const double residual = dot(density, residual_stain) / length;
    const double blue_minus_red = (density[2] - density[0]) / length;
    if (residual < kMaxPinkResidual) {
      ++pink_count_;
      deep_pink_count_ += residual < kMaxDeepPinkResidual;
    } else if (residual < kMaxStainResidual) {
      deep_brown_count_ +=
          length > kMinDeepBrownDensity && blue_minus_red > 2.5 * kMinBlueRedDifference;
      brown_count_ += length > kMinBrownDensity && blue_minus_red > 2 * kMinBlueRedDifference;
      blue_count_ += blue_minus_red < -kMinBlueRedDifference;
    }
  }
}

StainEvidence HueCounts::get_eosin_evidence() const {
  if (pink_count_ < kMinTissueSampleCount || !exceeds_percent(pink_count_, 60))
    return StainEvidence::kNone;
  return exceeds_percent(deep_pink_count_, 30) && !exceeds_percent(brown_count_, 5)
             ? StainEvidence::kStrong
             : StainEvidence::kWeak;
}

StainEvidence HueCounts::get_dab_evidence() const {
  constexpr int kMinSampleCount = 12;
  // Brown without blue may be dust on the background.
  if (std::min(brown_count_, blue_count_) < kMinSampleCount || !exceeds_percent(brown_count_, 1) ||
      exceeds_percent(pink_count_, 25))
    return StainEvidence::kNone;
  const bool is_strong = deep_brown_count_ >= kMinSampleCount &&
                         exceeds_percent(deep_brown_count_, 3) &&
                         !exceeds_percent(pink_count_, 15) && !exceeds_percent(deep_pink_count_, 1);
  return is_strong ? StainEvidence::kStrong : StainEvidence::kWeak;
}

}  // namespace greenseg
