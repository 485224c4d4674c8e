#include "preprocess/fluorescence/local_feature_maps.h"

#include <cmath>

namespace greenseg {
namespace {

constexpr float kLevelsPerOctave = 16;
constexpr float kMinSignalToNoise = 8;
constexpr float kMaxSignalToNoise = 64;
// A peak below this fraction of the foreground contrast is not amplified further.
constexpr float kMinRelativePeak = 0.25f;
constexpr float kPeakFraction = 0.6f;
constexpr float kMaxAttenuation = 2.5f;  // caused by a brighter neighbor, which may be debris
// Variation below this fraction of the background is floating-point rounding error.
constexpr float kRelativePrecision = 0x1p-16f;

int8_t round_to_int8(float value) {
  return static_cast<int8_t>(static_cast<int>(std::min(std::max(value + 128.5f, 0.f), 255.f)) -
                             128);
}

// Returns kZeroLevel + sign(signal) * gain * log2(1 + |signal|).
int8_t compress_signal(float signal, float gain) {
  return round_to_int8(kZeroLevel +
                       std::copysign(gain * approximate_log2(1 + std::abs(signal)), signal));
}

// Each member has one value per fine block.
struct NormalizationMaps {
  FloatMap background;
  FloatMap contrast_gain, noise_gain, peak_gain;  // factors for the background-subtracted signal
  std::vector<int8_t> peak_to_foreground, peak_to_background;
};

// Replaces each element of `foreground_contrasts`, `noises` and `peaks` by the corresponding gain.
void compute_gains(size_t block_count, const float* means, const float* backgrounds,
                   const float* background_contrasts, float* __restrict foreground_contrasts,
                   float* __restrict noises, float* __restrict peaks,
                   int8_t* __restrict peak_to_foreground, int8_t* __restrict peak_to_background) {
  for (size_t i = 0; i < block_count; ++i) {
    const float noise = std::max(noises[i], kRelativePrecision * std::abs(backgrounds[i]));
    const float min_contrast = kMinSignalToNoise * noise;
    const float peak = std::max(peaks[i] - backgrounds[i], noise);
    const float contrast = std::max(foreground_contrasts[i], min_contrast);
    const float signal = means[i] - backgrounds[i];
    // An object above the foreground contrast is normalized by its peak, which preserves its shape.
    foreground_contrasts[i] =
        1 / std::max(contrast, kPeakFraction * std::min(peak, kMaxAttenuation * signal));
    noises[i] = 1 / std::max(noise, contrast / kMaxSignalToNoise);
    const float clamped_peak = std::min(peak, kMaxAttenuation * std::max(signal, contrast));
    peaks[i] = 1 / std::max(clamped_peak, std::max(min_contrast, kMinRelativePeak * contrast));
    const float log_peak = approximate_log2(peak);
    const float log_background_contrast =
        approximate_log2(std::max(background_contrasts[i], noise));
    peak_to_foreground[i] =
        round_to_int8(kLevelsPerOctave * (log_peak - approximate_log2(contrast)));
    peak_to_background[i] =
        round_to_int8(-64 + kLevelsPerOctave * (log_peak - log_background_contrast));
  }
}

NormalizationMaps compute_normalization_maps(const FloatMap& fine_means,
                                             const LocalBackground& local) {
  const size_t block_count = fine_means.values.size();
  NormalizationMaps out{
      upsample_map_4x(local.background), upsample_map_4x(local.foreground_contrast),
      upsample_map_4x(local.noise),      smooth_map(dilate_map(fine_means, 1)),
      std::vector<int8_t>(block_count),  std::vector<int8_t>(block_count)};
  compute_gains(block_count, fine_means.values.data(), out.background.values.data(),
                upsample_map_4x(local.background_contrast).values.data(),
                out.contrast_gain.values.data(), out.noise_gain.values.data(),
                out.peak_gain.values.data(), out.peak_to_foreground.data(),
                out.peak_to_background.data());
  return out;
}

// Produces the rows of a 4x upsampling, in order of increasing y.
class RowUpsampler {
 public:
  explicit RowUpsampler(const FloatMap& map) : map_(map), upper_(4 * map.width), lower_(upper_) {}

  void seek_row(int y) {
    const int source_row = (y - 2) >> 2;
    if (source_row == source_row_) return;
    if (source_row != source_row_ + 1)
      upsample_row_4x(map_.get_row(source_row), map_.width, lower_.data());
    upper_.swap(lower_);
    upsample_row_4x(map_.get_row(source_row + 1), map_.width, lower_.data());
    source_row_ = source_row;
  }

  // Returns a function from x to the value in row `y`, which was last passed to seek_row().
  auto make_row_reader(int y) const {
    return [upper = upper_.data(), lower = lower_.data(), weight = get_lower_row_weight(y)](int x) {
      return upper[x] + (lower[x] - upper[x]) * weight;
    };
  }

 private:
  const FloatMap& map_;
  std::vector<float> upper_, lower_;
  int source_row_ = -3;
};

void repeat_blocks(const int8_t* blocks, int width, int8_t* __restrict out) {
  for (int x = 0; x < width / kFineBlockSize; ++x) {
    for (int i = 0; i < kFineBlockSize; ++i) out[kFineBlockSize * x + i] = blocks[x];
  }
  for (int x = width / kFineBlockSize * kFineBlockSize; x < width; ++x)
    out[x] = blocks[x / kFineBlockSize];
}

}  // namespace

void LocalFluorescenceNormalizer::load_channel(const Image& image, int channel, ThreadPool& pool) {
  source_ = despeckle_to_float(image, channel, source_buffer_, pool);
}

void LocalFluorescenceNormalizer::compute_maps(const Grid& grid, const FeatureMap* maps,
                                               ThreadPool& pool) {
  const ResampledChannel resampled =
      resample_channel(source_, grid, kCoarseBlockSize, resampled_buffer_, pool);
  const BlockStatistics blocks = compute_block_statistics(source_, resampled, grid, pool);
  const LocalBackground local = estimate_local_background(blocks, pool);
  Profiler& profiler = pool.get_main_worker().profiler;
  profiler.enter_stage(Stage::kNormalize);
  const NormalizationMaps normalization = compute_normalization_maps(blocks.fine_means, local);
  profiler.add_ops(OpCount{15, 180, 80} * blocks.fine_means.values.size());

  pool.parallel_for(grid.y.count, 64, Stage::kNormalize, [&](Worker& worker, int begin, int end) {
    const int width = grid.x.count;
    RowUpsampler upsamplers[] = {
        RowUpsampler(normalization.background), RowUpsampler(normalization.contrast_gain),
        RowUpsampler(normalization.noise_gain), RowUpsampler(normalization.peak_gain)};
    std::vector<float> signal_row(width);
    float* __restrict signals = signal_row.data();
    for (int y = begin; y < end; ++y) {
      for (RowUpsampler& upsampler : upsamplers) upsampler.seek_row(y);
      const auto get_background = upsamplers[0].make_row_reader(y);
      const auto get_contrast_gain = upsamplers[1].make_row_reader(y);
      const auto get_noise_gain = upsamplers[2].make_row_reader(y);
      const auto get_peak_gain = upsamplers[3].make_row_reader(y);
      const float* means = resampled.mean.get_row(y);
      const float* zero_fractions = resampled.zero_fraction.get_row(y);
      int8_t* __restrict log_intensity = maps[0].get_row(y);
      int8_t* __restrict signal_to_noise = maps[1].get_row(y);
      int8_t* __restrict linear_intensity = maps[2].get_row(y);
      // A sample of zero counts as background, which suppresses the margins of a stitched image.
      for (int x = 0; x < width; ++x)
        signals[x] = means[x] - (1 - zero_fractions[x]) * get_background(x);
      for (int x = 0; x < width; ++x)
        log_intensity[x] = compress_signal(signals[x] * get_contrast_gain(x) * 3, 70);
      for (int x = 0; x < width; ++x)
        signal_to_noise[x] = compress_signal(signals[x] * get_noise_gain(x) * 0.5f, 25);
      for (int x = 0; x < width; ++x)
        linear_intensity[x] = round_to_int8(kZeroLevel + signals[x] * get_peak_gain(x) * 150);
      const size_t row_offset = static_cast<size_t>(y / kFineBlockSize) * blocks.fine_means.width;
      repeat_blocks(&normalization.peak_to_foreground[row_offset], width, maps[3].get_row(y));
      repeat_blocks(&normalization.peak_to_background[row_offset], width, maps[4].get_row(y));
    }
    worker.profiler.add_ops(OpCount{12, 70, 56} * (uint64_t{1} * (end - begin) * width));
  });
}

}  // namespace greenseg
