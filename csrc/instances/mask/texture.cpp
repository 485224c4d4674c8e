#include "instances/mask/texture.h"

#include <cstdlib>
#include <cstring>

#include "base/deterministic_math.h"

namespace greenseg {
namespace {

typedef int8_t Row __attribute__((vector_size(16)));
typedef float Floats __attribute__((vector_size(16)));

Row load_row(const int8_t* source) {
  Row row;
  std::memcpy(&row, source, sizeof row);
  return row;
}

// Writes the histogram of rotation-invariant uniform patterns. Each pattern samples the perimeter
// of a square, which has 8 * kRadius pixels.
template <int kRadius>
void write_lbp_histogram(const Patch& patch, FeatureWriter& features) {
  constexpr int kSampleCount = 8 * kRadius;
  constexpr int kInnerSide = kLcsbSide - 2 * kRadius;
  int counts[kSampleCount + 2] = {};
  for (int y = kRadius; y < kLcsbSide - kRadius; ++y) {
    const Row center = load_row(patch[y] + kRadius);
    Row ones{};
    Row transitions{};
    Row previous_bit = load_row(patch[y - kRadius]) >= center;
    int dy = -kRadius;
    int dx = -kRadius;
#pragma GCC unroll 16
    for (int k = 0; k < kSampleCount; ++k) {
      const int edge = k / (2 * kRadius);
      dx += (edge == 0) - (edge == 2);
      dy += (edge == 1) - (edge == 3);
      const Row bit = load_row(patch[y + dy] + kRadius + dx) >= center;
      ones -= bit;
      transitions -= bit ^ previous_bit;
      previous_bit = bit;
    }
    const Row codes = transitions > 2 ? Row{} + int8_t{kSampleCount + 1} : ones;
    for (int x = 0; x < kInnerSide; ++x) ++counts[codes[x]];
  }
  for (const int count : counts) features << 3 * count - 128;
}

constexpr int kGrayLevelCount = 8;
// Each pair of neighbors in the four directions is counted in both orders.
constexpr int kPairCount = 4 * (kLcsbSide - 1) * (2 * kLcsbSide - 1);

template <int kCount>
double compute_entropy(const int (&counts)[kCount]) {
  static const std::vector<double> terms = [] {
    std::vector<double> table(kPairCount + 1);
    for (int n = 1; n <= kPairCount; ++n)
      table[n] = n * (compute_log(kPairCount) - compute_log(n)) / kPairCount;
    return table;
  }();
  double sum = 0;
  for (const int count : counts) sum += terms[count];
  return sum;
}

template <int kCount>
std::pair<double, double> compute_mean_and_variance(const int (&counts)[kCount]) {
  int sum = 0;
  int squares = 0;
  for (int k = 0; k < kCount; ++k) {
    sum += k * counts[k];
    squares += k * k * counts[k];
  }
  return {double{1} * sum / kPairCount,
          (double{1} * squares * kPairCount - double{1} * sum * sum) / kPairCount / kPairCount};
}

void write_haralick_features(const Patch& patch, FeatureWriter& features) {
  // Each direction has its own histogram, so that consecutive increments seldom depend on each
  // other.
  uint8_t direction_counts[4][kGrayLevelCount * kGrayLevelCount] = {};
  const auto load_gray_levels = [&](int y, int x) {
    return (load_row(patch[y] + x) >> 5) + kGrayLevelCount / 2;
  };
  for (int y = 0; y < kLcsbSide; ++y) {
    const int next_y = std::min(y + 1, kLcsbSide - 1);
    const Row current = load_gray_levels(y, 0) * kGrayLevelCount;
    const Row right = load_gray_levels(y, 1);
    const Row below = load_gray_levels(next_y, 0);
    const Row pair_codes[4] = {current + right, current + below,
                               current + load_gray_levels(next_y, 1),
                               right * kGrayLevelCount + below};
    for (int x = 0; x < kLcsbSide - 1; ++x) {
      ++direction_counts[0][pair_codes[0][x]];
      for (int direction = 1; direction < 4 && next_y > y; ++direction)
        ++direction_counts[direction][pair_codes[direction][x]];
    }
    if (next_y > y) ++direction_counts[1][pair_codes[1][kLcsbSide - 1]];
  }
  int counts[kGrayLevelCount * kGrayLevelCount];
  int cooccurrences[kGrayLevelCount * kGrayLevelCount];
  int energy = 0;
  int marginal_counts[kGrayLevelCount] = {};
  int sum_counts[2 * kGrayLevelCount - 1] = {};
  int difference_counts[kGrayLevelCount] = {};
  for (int pair_code = 0; pair_code < kGrayLevelCount * kGrayLevelCount; ++pair_code) {
    counts[pair_code] = direction_counts[0][pair_code] + direction_counts[1][pair_code] +
                        direction_counts[2][pair_code] + direction_counts[3][pair_code];
  }
  for (int i = 0; i < kGrayLevelCount; ++i) {
    for (int j = 0; j < kGrayLevelCount; ++j) {
      const int pair_count = cooccurrences[i * kGrayLevelCount + j] =
          counts[i * kGrayLevelCount + j] + counts[j * kGrayLevelCount + i];
      marginal_counts[i] += pair_count;
      sum_counts[i + j] += pair_count;
      difference_counts[std::abs(i - j)] += pair_count;
      energy += pair_count * pair_count;
    }
  }
  const double variance = compute_mean_and_variance(marginal_counts).second;
  const auto [sum_mean, sum_variance] = compute_mean_and_variance(sum_counts);
  const auto [difference_mean, difference_variance] = compute_mean_and_variance(difference_counts);
  const double contrast = difference_variance + difference_mean * difference_mean;
  double homogeneity = 0;
  for (int difference = 0; difference < kGrayLevelCount; ++difference)
    homogeneity +=
        difference_counts[difference] * (1.0 / kPairCount / (1 + difference * difference));
  const double marginal_entropy = compute_entropy(marginal_counts);
  const double joint_entropy = compute_entropy(cooccurrences);
  const double mutual_information = std::max(2 * marginal_entropy - joint_entropy, 0.0);
  for (const double value :
       {255.0 * energy / kPairCount / kPairCount, 128 * contrast,
        255 * (variance > 0 ? 1 - contrast / (2 * variance) : 1), 48 * variance, 255 * homogeneity,
        18 * sum_mean, 12 * sum_variance, 90 * compute_entropy(sum_counts), 64 * joint_entropy,
        255 * difference_variance, 160 * compute_entropy(difference_counts),
        255 * (marginal_entropy > 0 ? mutual_information / marginal_entropy : 0),
        255 * std::sqrt(std::max(1 - compute_exp(-2 * mutual_information), 0.0))}) {
    features << static_cast<int>(value) - 128;
  }
}

// Writes a magnitude-weighted histogram of nine unsigned orientations, normalized to sum to one.
void write_hog_features(const Patch& patch, FeatureWriter& features) {
  constexpr int kBinCount = 9;
  constexpr int kPixelCount = kLcsbSide * kLcsbSide;
  constexpr int kPaddedCount = (kPixelCount + 3) / 4 * 4;
  constexpr float kCotangents[kBinCount - 1] = {2.7474774f,  1.1917536f,   0.57735027f,
                                                0.17632698f, -0.17632698f, -0.57735027f,
                                                -1.1917536f, -2.7474774f};
  alignas(16) float gradients_y[kPaddedCount] = {};
  alignas(16) float gradients_x[kPaddedCount] = {};
  alignas(16) float magnitudes[kPaddedCount];
  for (int y = 0; y < kLcsbSide; ++y) {
    for (int x = 1; x < kLcsbSide - 1; ++x)
      gradients_x[y * kLcsbSide + x] = patch[y][x + 1] - patch[y][x - 1];
    if (y == 0 || y == kLcsbSide - 1) continue;
    for (int x = 0; x < kLcsbSide; ++x)
      gradients_y[y * kLcsbSide + x] = patch[y + 1][x] - patch[y - 1][x];
  }
  for (int i = 0; i < kPaddedCount; ++i)
    magnitudes[i] = std::sqrt(gradients_y[i] * gradients_y[i] + gradients_x[i] * gradients_x[i]);
  // Element i sums the magnitudes whose angle is at least the lower edge of bin i.
  Floats cumulative_magnitudes[kBinCount + 1] = {};
  for (int i = 0; i < kPaddedCount; i += 4) {
    Floats gradient_y, gradient_x, magnitude;
    std::memcpy(&gradient_y, gradients_y + i, 16);
    std::memcpy(&gradient_x, gradients_x + i, 16);
    std::memcpy(&magnitude, magnitudes + i, 16);
    gradient_x = gradient_y < 0 ? -gradient_x : gradient_x;
    gradient_y = gradient_y < 0 ? -gradient_y : gradient_y;
    gradient_x = gradient_y == 0 ? magnitude : gradient_x;
    cumulative_magnitudes[0] += magnitude;
    for (int bin = 1; bin < kBinCount; ++bin)
      cumulative_magnitudes[bin] += gradient_x <= gradient_y * kCotangents[bin - 1] ? magnitude : 0;
  }
  const auto sum_lanes = [](Floats v) { return v[0] + v[1] + v[2] + v[3]; };
  const float gain = 255 / std::max(sum_lanes(cumulative_magnitudes[0]), 1e-5f);
  for (int bin = 0; bin < kBinCount; ++bin) {
    features << static_cast<int>((sum_lanes(cumulative_magnitudes[bin]) -
                                  sum_lanes(cumulative_magnitudes[bin + 1])) *
                                 gain) -
                    128;
  }
}

}  // namespace

void compute_texture_features(const Patch& patch, FeatureWriter& features, Profiler& profiler) {
  write_lbp_histogram<1>(patch, features);
  write_lbp_histogram<2>(patch, features);
  write_haralick_features(patch, features);
  write_hog_features(patch, features);
  profiler.add_ops(
      {16 * 4 * (9 * 8 + 7 * 16) + 3000, 16 * (9 * 8 + 7 * 16) + 6000, 124 * 42 + 200});
}

}  // namespace greenseg
