// Samples a few thousand colors of an image, for validation and for fitting its stains.
#pragma once

#include <array>

#include "preprocess/convert.h"

namespace greenseg {

constexpr int kMinIlluminatedLevel = 32;  // below this white level, all contrast is sensor noise
constexpr int kMinTissueSampleCount = 48;

using Rgb = std::array<uint8_t, 3>;

struct ColorSamples {
  // Takes the means of 2 x 2 blocks on a regular grid.
  ColorSamples(const Image& image, IntensityScaling scaling);

  static constexpr OpCount kOpsPerSample{24, 39, 12};

  std::vector<Rgb> colors;
  int column_count;
  Rgb white_point;  // the 99.5th percentile of each channel

  int get_white_level() const { return *std::max_element(white_point.begin(), white_point.end()); }
};

// Estimates percentiles of values between `low` and `high`.
class Histogram {
 public:
  Histogram(double low, double high) : low_(low), bins_per_unit_(kBinCount / (high - low)) {}

  void add_value(double value) {
    ++bins_[static_cast<int>(std::clamp((value - low_) * bins_per_unit_, 0.0, kBinCount - 1.0))];
    ++value_count_;
  }
  double compute_percentile(double percent) const {
    int bin = 0;
    for (int cumulative = bins_[0]; cumulative < value_count_ * percent / 100;
         cumulative += bins_[bin])
      ++bin;
    return low_ + bin / bins_per_unit_;
  }

 private:
  static constexpr int kBinCount = 1024;
  double low_, bins_per_unit_;
  int bins_[kBinCount] = {};
  int value_count_ = 0;
};

}  // namespace greenseg
