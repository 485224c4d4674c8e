#include "preprocess/fluorescence/levels.h"

#include <cstdlib>
#include <tuple>

#include "base/deterministic_math.h"

namespace greenseg {
namespace {

constexpr int kOpeningRadius = 2;  // coarse blocks; no nucleus is wider than this opening

// These parameterize the CompressionTable of the signal-to-noise map.
constexpr double kNoiseGain = 36;
constexpr int kStepsPerDeviation = 16;
constexpr int kNoiseKnee = 32;

constexpr int kNoiseSampleCount = 4096;
constexpr int kMaxSignalToNoise = 64;  // the noise estimate is at least the range divided by this

// Noise alone does not exceed these numbers of standard deviations.
constexpr int kMaxNoiseDeviations = 8;
constexpr int kMaxBlockDeviations = 7;

int32_t select_percentile(std::vector<int32_t>& values, size_t percent) {
  const auto nth = values.begin() + uint64_t{values.size()} * percent / 100;
  std::nth_element(values.begin(), nth, values.end());
  return *nth;
}

// A small integer image with one value per block.
struct BlockMap {
  int width, height;
  std::vector<int32_t> values;

  BlockMap(int column_count, int row_count, int32_t fill_value = 0)
      : width(column_count),
        height(row_count),
        values(static_cast<size_t>(column_count) * row_count, fill_value) {}
  int32_t& at(int y, int x) { return values[y * width + x]; }

  // Returns the value at (y, x), extrapolated linearly for up to one element beyond the edge.
  int32_t extrapolate_value(int y, int x) {
    const int row = std::clamp(y, 0, height - 1);
    const int column = std::clamp(x, 0, width - 1);
    const int32_t inner =
        at(std::clamp(2 * row - y, 0, height - 1), std::clamp(2 * column - x, 0, width - 1));
    return std::clamp(2 * at(row, column) - inner, 0, 1 << 24);
  }

  // Replaces each value by combine(previous, current, next), along rows and then along columns.
  template <class Combine>
  void apply_separable_filter(Combine combine) {
    for (const int dx : {1, 0}) {
      const int dy = 1 - dx;
      BlockMap source = *this;
      for (int y = 0; y < height; ++y) {
        for (int x = 0; x < width; ++x) {
          at(y, x) = combine(source.extrapolate_value(y - dy, x - dx), source.at(y, x),
                             source.extrapolate_value(y + dy, x + dx));
        }
      }
    }
  }
};

BlockMap compute_block_means(const int32_t* values, int width, int height, int block_size) {
  BlockMap means(static_cast<int>(ceil_div(width, block_size)),
                 static_cast<int>(ceil_div(height, block_size)));
  std::vector<int32_t> sums(width);
  for (int y = 0; y < means.height; ++y) {
    const int row_count = std::min(block_size, height - y * block_size);
    std::fill(sums.begin(), sums.end(), 0);
    for (int row = 0; row < row_count; ++row) {
      const int32_t* source = values + static_cast<ptrdiff_t>(y * block_size + row) * width;
      for (int x = 0; x < width; ++x) sums[x] += source[x];
    }
    for (int x = 0; x < means.width; ++x) {
      const int column_count = std::min(block_size, width - x * block_size);
      int64_t sum = 0;
      for (int column = 0; column < column_count; ++column) sum += sums[x * block_size + column];
      means.at(y, x) = static_cast<int32_t>(static_cast<double>(sum) / (row_count * column_count));
    }
  }
  return means;
}

// Returns the minimum fine mean of each coarse block, after a morphological opening and smoothing.
BlockMap estimate_background(BlockMap& fine_means) {
  BlockMap background((fine_means.width + 3) / 4, (fine_means.height + 3) / 4, INT32_MAX);
  for (int y = 0; y < fine_means.height; ++y) {
    for (int x = 0; x < fine_means.width; ++x) {
      background.at(y / 4, x / 4) = std::min(background.at(y / 4, x / 4), fine_means.at(y, x));
    }
  }
  BlockMap minima = background;
  for (int y = 0; y < background.height; ++y) {
    for (int x = 0; x < background.width; ++x) {
      const int left = std::max(x - kOpeningRadius, 0);
      const int right = std::min(x + kOpeningRadius + 1, background.width);
      for (int neighbor_y = std::max(y - kOpeningRadius, 0);
           neighbor_y < std::min(y + kOpeningRadius + 1, background.height); ++neighbor_y) {
        const int32_t* row = &minima.at(neighbor_y, 0);
        background.at(y, x) =
            std::min(background.at(y, x), *std::min_element(row + left, row + right));
      }
    }
  }
  for (int iteration = 0; iteration < kOpeningRadius; ++iteration)
    background.apply_separable_filter([](int a, int b, int c) { return std::max({a, b, c}); });
  for (size_t i = 0; i < background.values.size(); ++i)
    background.values[i] = std::min(background.values[i], minima.values[i]);
  background.apply_separable_filter([](int a, int b, int c) { return (a + 2 * b + c) / 4; });
  return background;
}

// Interpolates the background bilinearly between block centers. `block_size` is a power of two.
void subtract_background(BlockMap& background, int block_size, int32_t* values, int width,
                         int height) {
  const int shift = __builtin_ctz(block_size);
  std::vector<int32_t> upper(width);
  std::vector<int32_t> lower(width);
  const auto interpolate_value = [&](int32_t a, int32_t b, int offset) {
    return a + ((b - a) >> shift) * offset;
  };
  const auto upsample_row = [&](int y, std::vector<int32_t>& row) {
    for (int column = -1, x = 0; x < width; ++column) {
      const int32_t left = background.extrapolate_value(y, column);
      const int32_t right = background.extrapolate_value(y, column + 1);
      for (const int start = column * block_size + block_size / 2;
           x < std::min(start + block_size, width); ++x)
        row[x] = interpolate_value(left, right, x - start);
    }
  };
  for (int y = 0; y < height; ++y, values += width) {
    const int shifted_y = y - block_size / 2;
    const int offset = shifted_y & (block_size - 1);
    if (y == 0) upsample_row(-1, lower);
    if (y == 0 || offset == 0) {
      upper.swap(lower);
      upsample_row((shifted_y >> shift) + 1, lower);
    }
    for (int x = 0; x < width; ++x) values[x] -= interpolate_value(upper[x], lower[x], offset);
  }
}

// Estimates noise from percentiles of the mixed second difference, which vanishes on smooth shapes
// and straight edges. Its pixels are `lag` apart, so that their noise is uncorrelated.
int32_t estimate_noise(const int32_t* values, int width, int height, int lag) {
  const int step =
      1 + static_cast<int>(std::sqrt(static_cast<double>(width) * height / kNoiseSampleCount));
  std::vector<int32_t> differences;
  for (int y = 0; y + lag < height; y += step) {
    const int32_t* upper = values + ptrdiff_t{y} * width;
    const int32_t* lower = upper + ptrdiff_t{lag} * width;
    for (int x = 0; x + lag < width; x += step) {
      differences.push_back(std::abs(upper[x] - upper[x + lag] - lower[x] + lower[x + lag]));
    }
  }
  // For Gaussian noise, these percentiles are 1.05 and 2.07 times a pixel's deviation. The second
  // handles noise clipped by a black level, and is scaled down since it also responds to texture.
  return differences.empty() ? 0
                             : std::max(select_percentile(differences, 40),
                                        select_percentile(differences, 70) * 2 / 5);
}

struct BlockDistribution {
  int64_t median;
  int64_t max_above_median;
  int64_t deviation;  // of the background, or 0 if nuclei cover it
};

// JPEG, demosaicing and denoising correlate the noise of neighboring pixels, so that blocks vary
// more than the pixel noise predicts. With few nuclei, the block means measure this: they are
// normally distributed, with two tails. With many nuclei, one tail is truncated.
BlockDistribution compute_block_distribution(BlockMap means) {
  std::vector<int32_t>& values = means.values;
  const int64_t median = select_percentile(values, 50);
  const int64_t lower_tail = median - select_percentile(values, 1);
  const int64_t upper_tail = *std::max_element(values.begin(), values.end()) - median;
  const int64_t deviation =
      (int64_t{select_percentile(values, 84)} - select_percentile(values, 16)) / 2;
  const bool is_two_tailed = upper_tail >= 3 * deviation && 5 * lower_tail >= 8 * deviation;
  return {median, upper_tail, is_two_tailed ? deviation : 0};
}

// Returns the upper quartile of the blocks' signals above the noise, each weighted by its square
// root, so that neither wide haze nor small bright debris dominates, however few the nuclei are.
int32_t compute_weighted_quartile(const std::vector<int32_t>& signals) {
  constexpr int kBinCount = 24 * 32;
  const auto compute_bin = [](uint32_t signal) {
    const int exponent = 31 - __builtin_clz(signal);
    return std::min(32 * exponent + static_cast<int>(uint64_t{signal} << 5 >> exponent & 31),
                    kBinCount - 1);
  };
  double weights[kBinCount] = {};
  double total_weight = 0;
  int32_t bin_maxima[kBinCount] = {};
  for (const int32_t signal : signals) {
    const int bin = compute_bin(signal);
    const double weight = std::sqrt(signal);
    weights[bin] += weight;
    total_weight += weight;
    bin_maxima[bin] = std::max(bin_maxima[bin], signal);
  }
  int bin = 0;
  for (double cumulative = weights[0]; cumulative < 0.75 * total_weight; cumulative += weights[bin])
    ++bin;
  return bin_maxima[bin];
}

// Excludes blocks, such as debris, that are far brighter than the nuclei of the other regions.
int32_t estimate_signal_range(const BlockMap& means, int32_t noise_floor) {
  constexpr int kRegionsPerAxis = 5;
  constexpr int kMinBlockCount = 8;
  constexpr int kOutlierFactor = 5;
  std::vector<int32_t> regions[kRegionsPerAxis * kRegionsPerAxis], inliers, region_ranges;
  const int step_y = 1 + static_cast<int>(means.values.size() >> 18);
  for (int y = 0; y < means.height; y += step_y) {
    for (int x = 0; x < means.width; ++x) {
      const int32_t signal = means.values[y * means.width + x] - noise_floor;
      if (signal > 0)
        regions[kRegionsPerAxis * y / means.height * kRegionsPerAxis +
                kRegionsPerAxis * x / means.width]
            .push_back(signal);
    }
  }
  for (const auto& region : regions) {
    // A region that contains only noise gives no estimate of the nuclear intensity.
    const int32_t range = region.size() >= kMinBlockCount ? compute_weighted_quartile(region) : 0;
    if (range > noise_floor) region_ranges.push_back(range);
  }
  const int64_t limit =
      region_ranges.empty()
          ? INT32_MAX
          : int64_t{kOutlierFactor} * (select_percentile(region_ranges, 75) + noise_floor);
  for (const auto& region : regions)
    std::copy_if(region.begin(), region.end(), std::back_inserter(inliers),
                 [&](int32_t signal) { return signal <= limit; });
  return compute_weighted_quartile(inliers) + noise_floor;
}

// Returns the levels, and whether any block exceeds the noise. `values` are background-subtracted.
std::pair<SignalLevels, bool> fit_levels(const int32_t* values, const Grid& grid,
                                         const GlobalNormalizationSettings& settings) {
  const int width = grid.x.count;
  const int height = grid.y.count;
  const int block_size = settings.fine_block_size;
  const auto clamp_level = [](int64_t value) {
    return static_cast<int32_t>(std::min<int64_t>(value, 1 << 25));
  };
  const BlockMap means = compute_block_means(values, width, height, block_size);
  const BlockDistribution distribution = compute_block_distribution(
      block_size == 4 ? means : compute_block_means(values, width, height, 4));

  // Upsampling spreads a source pixel's noise over several working pixels.
  const int64_t spacing = std::min(grid.x.spacing, kSpacingOne);
  const int64_t pixel_noise =
      estimate_noise(values, width, height, static_cast<int>(ceil_div(2 * kSpacingOne, spacing)));
  // Dim nuclei and upsampling also widen the distribution, so only a fraction of it counts as
  // noise.
  const int64_t correlated_noise =
      distribution.deviation * std::max(4 * spacing, kSpacingOne) / kSpacingOne * 3 / 5;
  const int64_t noise = clamp_level(std::max(pixel_noise, correlated_noise));
  // Where JPEG has removed the noise, the background still varies by a few levels, and so lies that
  // far above its minima.
  const int64_t quantization_floor =
      std::min<int64_t>(2 * distribution.median + kWeightOne, 5 * kWeightOne);
  const auto compute_noise_floor = [&](int side) {
    return std::max(kMaxNoiseDeviations * std::min(noise * kSpacingOne / (side * spacing), noise),
                    quantization_floor);
  };

  const int32_t range = clamp_level(std::max<int64_t>(
      {estimate_signal_range(means, clamp_level(compute_noise_floor(block_size))),
       settings.min_range * kWeightOne, noise * settings.min_signal_to_noise / 1000}));
  return {{range, std::max(clamp_level(noise), range / kMaxSignalToNoise)},
          distribution.max_above_median >
              std::max(compute_noise_floor(4), kMaxBlockDeviations * distribution.deviation)};
}

// Tabulates kZeroLevel + sign(i) * gain * ln(1 + |i| / knee), for i from -kNegativeCount.
struct CompressionTable {
  static constexpr int kNegativeCount = 128;
  static constexpr int kSize = 4096;
  int8_t values[kSize];

  CompressionTable(double gain, int knee) {
    for (int i = -kNegativeCount; i < kSize - kNegativeCount; ++i) {
      const double magnitude = gain * (compute_log(std::abs(i) + knee) - compute_log(knee));
      values[i + kNegativeCount] =
          clamp_to_int8(kZeroLevel + (i < 0 ? -1 : 1) * static_cast<int>(magnitude + 0.5));
    }
  }
  int8_t operator()(int64_t i) const {
    return values[std::clamp<int64_t>(i + kNegativeCount, 0, kSize - 1)];
  }
};

}  // namespace

double decode_signal_to_noise(int map_value) {
  const int level = map_value - kZeroLevel;
  const double deviations =
      (compute_exp(std::abs(level) / kNoiseGain) - 1) * kNoiseKnee / kStepsPerDeviation;
  return level < 0 ? -deviations : deviations;
}

bool GlobalFluorescenceNormalizer::compute_maps(GrayImage source, const Grid& grid,
                                                const GlobalNormalizationSettings& settings,
                                                std::optional<SignalLevels>& levels,
                                                const FeatureMap* maps, ThreadPool& pool) {
  const int width = grid.x.count;
  const int height = grid.y.count;
  int32_t* values = values_.reserve(grid.size());
  resample_gray(source, grid, values, pool);

  Profiler& profiler = pool.get_main_worker().profiler;
  profiler.enter_stage(Stage::kNormalize);
  BlockMap fine_means = compute_block_means(values, width, height, settings.fine_block_size);
  BlockMap background = estimate_background(fine_means);
  subtract_background(background, get_coarse_block_size(settings), values, width, height);
  profiler.add_ops(OpCount{6, 28} * grid.size());
  bool has_signal = true;
  if (!levels) {
    std::tie(levels, has_signal) = fit_levels(values, grid, settings);
    profiler.add_ops(OpCount{1, 12} * grid.size());
  }

  static const CompressionTable range_table(105, 120);
  static const CompressionTable noise_table(kNoiseGain, kNoiseKnee);
  const int64_t range_gain = (int64_t{kLinearSpan * 8 / 3} << 24) / levels->range;
  const int64_t noise_gain = (int64_t{kStepsPerDeviation} << 24) / levels->noise;
  pool.parallel_for(height, 64, Stage::kNormalize, [&](Worker& worker, int begin, int end) {
    int8_t* __restrict log_intensity = maps[0].data;
    int8_t* __restrict signal_to_noise = maps[1].data;
    int8_t* __restrict linear_intensity = maps[2].data;
    const size_t begin_index = static_cast<size_t>(begin) * width;
    const size_t end_index = static_cast<size_t>(end) * width;
    for (size_t i = begin_index; i < end_index; ++i) {
      const int64_t normalized = values[i] * range_gain >> 24;
      log_intensity[i] = range_table(normalized);
      signal_to_noise[i] = noise_table(values[i] * noise_gain >> 24);
      linear_intensity[i] = clamp_to_int8(kZeroLevel + (normalized * 3 >> 3));
    }
    worker.profiler.add_ops(OpCount{15, 9} * (end_index - begin_index));
  });
  return has_signal;
}

}  // namespace greenseg
