// Estimates the local white point and nuclear density of a bright-field image on a grid of blocks.
#pragma once

#include <array>

#include "base/thread_pool.h"
#include "preprocess/stain_matrix.h"

namespace greenseg {

struct LocalStainSettings {
  StainMatrix stains;
  int density_offset;  // in 1/1000 optical density; it is added to the density of nearby nuclei
};

constexpr int kStainBlockSize = 8;  // working pixels; the working grid must start on a multiple

// The filters span six blocks, interpolation one more, and the pixel's block up to one more.
constexpr int kLocalStainRadius = 8 * kStainBlockSize;

constexpr int kFineDensityOne = 8192;  // a channel's optical density (natural log), in fixed point
constexpr int kConcentrationOne = 1024;  // a stain's concentration, in fixed point

// Returns -ln(transmittance) for each 8-bit value, in 1/kFineDensityOne.
const std::array<int16_t, 256>& get_fine_density_table();

// Returns the high 16 bits of the product, which is one vector instruction.
inline int16_t multiply_high(int16_t a, int16_t b) { return static_cast<int16_t>(a * b >> 16); }

// One row of an unmixing matrix, which maps the densities of three channels to a concentration.
struct UnmixingRow {
  int16_t red, green, blue;

  int16_t unmix_pixel(int16_t r, int16_t g, int16_t b) const {
    return multiply_high(r, red) + multiply_high(g, green) + multiply_high(b, blue);
  }
};

struct FixedPointUnmixing {
  UnmixingRow hematoxylin, second_stain, mean_density;
  UnmixingRow residual;  // orthogonal to both stains; it is positive for gray and green

  explicit FixedPointUnmixing(const LocalStainSettings& settings);
};

// The minimum and maximum of each channel in a block. The fourth byte is padding.
struct ColorExtrema {
  std::array<uint8_t, 4> minimum, maximum;
};

// Each block stores the densities of its white point and two gains. A concentration times its gain
// is in 1/kGainOne of a feature map's level.
enum LocalStatistic {
  kRedWhitePoint,
  kGreenWhitePoint,
  kBlueWhitePoint,
  kHematoxylinGain,
  kDensityGain
};
constexpr int kLocalStatisticCount = 5;
constexpr int kGainOne = 16384;

class LocalWhitePoint {
 public:
  void compute_statistics(const ColorExtrema* block_extrema, int column_count, int row_count,
                          const LocalStainSettings& settings, ThreadPool& pool);

  // Interpolates one working row. `out` needs one block of padding before it and two after it.
  void interpolate_row(LocalStatistic statistic, int y, int16_t* out) const;

 private:
  int column_count_ = 0;
  int row_count_ = 0;
  std::array<std::vector<int16_t>, kLocalStatisticCount> values_;
};

}  // namespace greenseg
