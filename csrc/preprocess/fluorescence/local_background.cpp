#include "preprocess/fluorescence/local_background.h"

namespace greenseg {
namespace {

constexpr int kOpeningRadius = 2;  // coarse blocks; no nucleus is wider than this opening
constexpr int kWindowRadius = 5;   // coarse blocks
constexpr int kWindowSize = (2 * kWindowRadius + 1) * (2 * kWindowRadius + 1);
// Contrasts are relative to the smoothed background, and are then smoothed themselves.
static_assert(2 * kOpeningRadius + 3 <= kLocalBackgroundRadiusBlocks);
static_assert(kWindowRadius + 2 <= kLocalBackgroundRadiusBlocks);

constexpr float kNoiseQuantile = 0.35f;
constexpr float kBackgroundContrastQuantile = 0.25f;
constexpr float kForegroundContrastQuantile = 0.72f;
constexpr float kHalfWeightDeviations = 8;  // the contrast at which a block's weight is 1/2

// Returns a morphological opening of the block minima. Zeros are background where no wide area is
// nonzero, as between masked nuclei. Beside a wide nonzero background they are a margin, and that
// background is extended across their edge.
FloatMap estimate_background(const BlockStatistics& blocks) {
  FloatMap background = dilate_map(erode_map(blocks.minimum, kOpeningRadius), kOpeningRadius + 1);
  FloatMap weights(background.width, background.height);
  for (size_t i = 0; i < background.values.size(); ++i) {
    const float minimum = blocks.nonzero_minimum.values[i];
    weights.values[i] = minimum < kMaxIntensity ? 1 : 0;
    background.values[i] = weights.values[i] * std::min(background.values[i], minimum);
  }
  background = smooth_map(std::move(background));
  weights = smooth_map(std::move(weights));
  for (size_t i = 0; i < background.values.size(); ++i) {
    if (weights.values[i] > 0) background.values[i] /= weights.values[i];
  }
  return background;
}

// The bins are relative to the maximum value, so quantiles are invariant to the image's unit.
class LogHistogram {
 public:
  LogHistogram(const float* logs, int count)
      : max_log_(approximate_log2(kMinIntensity)), count_(count) {
    for (int i = 0; i < count; ++i) max_log_ = std::max(max_log_, logs[i]);
    for (int i = 0; i < count; ++i) {
      const float position = std::min((max_log_ - logs[i]) * kBinsPerOctave, kBinCount - 2.f);
      bins_[i] = static_cast<int>(position);
      fractions_[i] = position - static_cast<float>(bins_[i]);
    }
  }

  // Returns the logarithm below which `quantile` of the weight lies. It is continuous in each
  // value.
  float compute_quantile(const float* weights, float quantile) const {
    float sums[kBinCount] = {};
    float total_weight = 0;
    for (int i = 0; i < count_; ++i) {
      const float next_bin_weight = weights[i] * fractions_[i];
      sums[bins_[i]] += weights[i] - next_bin_weight;
      sums[bins_[i] + 1] += next_bin_weight;
      total_weight += weights[i];
    }
    if (total_weight == 0) return max_log_;
    float remaining = (1 - quantile) * total_weight;
    int bin = 0;
    for (; bin + 1 < kBinCount && sums[bin] < remaining; ++bin) remaining -= sums[bin];
    return max_log_ -
           (static_cast<float>(bin) - 0.5f + remaining / std::max(sums[bin], remaining)) /
               kBinsPerOctave;
  }

 private:
  static constexpr int kBinsPerOctave = 3;
  static constexpr int kBinCount = 64;
  float max_log_;
  int count_;
  int bins_[kWindowSize];
  float fractions_[kWindowSize];
};

FloatMap smooth_and_exponentiate(FloatMap logs) {
  logs = smooth_map(std::move(logs));
  for (float& value : logs.values) value = approximate_exp2(value);
  return logs;
}

}  // namespace

LocalBackground estimate_local_background(const BlockStatistics& blocks, ThreadPool& pool) {
  pool.get_main_worker().profiler.enter_stage(Stage::kNormalize);
  const int width = blocks.noise.width;
  const int height = blocks.noise.height;
  const FloatMap background = estimate_background(blocks);
  const FloatMap adjacent_minimum = erode_map(blocks.minimum, 1);
  FloatMap log_noise(width, height);
  FloatMap log_background_contrast = log_noise;
  FloatMap log_foreground_contrast = log_noise;

  pool.parallel_for(height, 4, Stage::kNormalize, [&](Worker& worker, int begin, int end) {
    float noises[kWindowSize], contrasts[kWindowSize], logs[kWindowSize], weights[kWindowSize];
    for (int y = begin; y < end; ++y) {
      for (int x = 0; x < width; ++x) {
        const int left = std::max(x - kWindowRadius, 0);
        const int right = std::min(x + kWindowRadius + 1, width);
        const float center_background = background.get_row(y)[x];
        int count = 0;
        for (int window_y = std::max(y - kWindowRadius, 0);
             window_y < std::min(y + kWindowRadius + 1, height); ++window_y) {
          const float* noise_row = blocks.noise.get_row(window_y);
          const float* peaks = blocks.peak.get_row(window_y);
          const float* minima = adjacent_minimum.get_row(window_y);
          for (int window_x = left; window_x < right; ++window_x, ++count) {
            noises[count] = std::max(noise_row[window_x], kMinIntensity);
            contrasts[count] = std::max(
                peaks[window_x] - std::max(minima[window_x], center_background), kMinIntensity);
          }
        }

        // Uniform blocks are margins, artifacts or saturated, and give no estimate of the noise.
        for (int i = 0; i < count; ++i) {
          logs[i] = approximate_log2(noises[i]);
          weights[i] = noises[i] > kMinIntensity ? 1.f : 0.f;
        }
        log_noise.get_row(y)[x] =
            LogHistogram(logs, count).compute_quantile(weights, kNoiseQuantile);

        // Blocks below the center block's background give no estimate of the contrast.
        for (int i = 0; i < count; ++i) {
          logs[i] = approximate_log2(contrasts[i]);
          weights[i] = contrasts[i] > kMinIntensity ? 1.f : 0.f;
        }
        const LogHistogram contrast_histogram(logs, count);
        log_background_contrast.get_row(y)[x] =
            contrast_histogram.compute_quantile(weights, kBackgroundContrastQuantile);

        // A block's weight is at most 1, so debris counts by its area however bright it is.
        const float half_weight_contrast =
            kHalfWeightDeviations * approximate_exp2(log_noise.get_row(y)[x]);
        for (int i = 0; i < count; ++i) {
          const float ratio = std::min(half_weight_contrast / contrasts[i], 1e4f);
          const float squared_ratio = ratio * ratio;
          weights[i] = 1 / (1 + squared_ratio * squared_ratio);
        }
        log_foreground_contrast.get_row(y)[x] =
            contrast_histogram.compute_quantile(weights, kForegroundContrastQuantile);
      }
    }
    worker.profiler.add_ops(OpCount{20, 150, 50} * (uint64_t{kWindowSize} * (end - begin) * width));
  });
  return {background, smooth_and_exponentiate(log_noise),
          smooth_and_exponentiate(log_background_contrast),
          smooth_and_exponentiate(log_foreground_contrast)};
}

}  // namespace greenseg
