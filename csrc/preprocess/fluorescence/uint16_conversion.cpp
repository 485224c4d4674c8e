#include "preprocess/fluorescence/uint16_conversion.h"

#include "preprocess/channel_sampling.h"

namespace greenseg {

constexpr int kMaxNucleusWidth = 160;  // pixels, averaged over the rows of a nucleus

float estimate_zero_replacement(const Image& image, int channel) {
  const int step_x = std::max(image.width / kSampleGridSize, 1);
  const int step_y = std::max(image.height / kSampleGridSize, 1);
  std::vector<float> values;  // nonzero and finite
  int64_t run_count = 0;
  image.dispatch_sample_type([&](auto type) {
    for (int y = 0; y < image.height; y += step_y) {
      const auto* row = image.get_samples<decltype(type)>(y, channel);
      bool was_nonzero = false;
      for (int x = 0; x < image.width; x += step_x) {
        const float value = row[x * image.pixel_stride];
        const bool is_nonzero = value != 0 && std::isfinite(value);
        if (is_nonzero) values.push_back(value);
        run_count += is_nonzero && !was_nonzero;
        was_nonzero = is_nonzero;
      }
    }
  });
  // If the zeros are the background, the nonzero pixels are nuclei, and form short runs.
  const int64_t total_run_length = static_cast<int64_t>(values.size()) * step_x;
  if (total_run_length <= run_count * std::max(image.width / 4, kMaxNucleusWidth)) return 0;
  const auto percentile_10 = values.begin() + values.size() / 10;
  const auto percentile_1 = values.begin() + values.size() / 100;
  std::nth_element(values.begin(), percentile_10, values.end());
  std::nth_element(values.begin(), percentile_1, percentile_10);
  const bool is_above_zero =
      *percentile_1 >
      std::max(*percentile_10 / 2, image.sample_type == SampleType::kFloat32 ? 0.f : 2.f);
  return is_above_zero && *percentile_1 < *std::max_element(percentile_10, values.end())
             ? *percentile_10
             : 0;
}

IntensityScaling compute_uint16_scaling(const Image& image, int channel) {
  const float zero_replacement = estimate_zero_replacement(image, channel);
  if (image.sample_type != SampleType::kFloat32) return {0, 1, zero_replacement};
  const auto [low, high] = compute_value_range(image, channel, channel + 1);
  // Half the range is headroom for the brighter frames of a stream.
  return {static_cast<float>(low), static_cast<float>(32767 / std::max(high - low, 1e-30)),
          zero_replacement};
}

GrayImage despeckle_to_uint16(const Image& image, int channel, IntensityScaling scaling,
                              uint16_t* buffer, ThreadPool& pool) {
  const auto zero_replacement = scale_sample<uint16_t>(scaling.zero_replacement, scaling);

  pool.parallel_for(
      image.height, kConversionRowsPerTask, Stage::kNormalize,
      [&](Worker& worker, int begin, int end) {
        const int width = image.width;
        const int pitch = image.pixel_stride;
        // `rows` is a ring buffer of three rows, each padded with a zero at both ends.
        auto* rows = reinterpret_cast<uint16_t*>(worker.arena.reserve(6 * (width + 2)));
        const auto get_row = [&](int y) { return rows + (y + 3) % 3 * (width + 2) + 1; };
        for (int y = begin - 1; y <= end; ++y) {
          uint16_t* __restrict below = get_row(y);
          std::fill_n(below - 1, width + 2, 0);
          image.dispatch_sample_type([&](auto type) {
            if (y < 0 || y == image.height) return;
            const auto* source = image.get_samples<decltype(type)>(y, channel);
            const auto convert_sample = [=](auto sample) {
              const auto value = scale_sample<uint16_t>(sample, scaling);
              return sample == 0 ? zero_replacement : value;
            };
            if (pitch == 1) {  // this case is separate so that it is vectorized
              std::transform(source, source + width, below, convert_sample);
            } else {
              for (int x = 0; x < width; ++x) below[x] = convert_sample(source[x * pitch]);
            }
          });
          if (y <= begin) continue;
          const uint16_t* above = get_row(y - 2);
          const uint16_t* center = get_row(y - 1);
          uint16_t* __restrict out = buffer + ptrdiff_t{y - 1} * width;
          for (int x = 0; x < width; ++x) {
            out[x] =
                std::min(center[x], std::max({above[x], below[x], center[x - 1], center[x + 1]}));
          }
        }
        worker.profiler.add_ops(OpCount{7, 17} * ((end - begin) * width));
      });
  return {buffer, image.width, image.height};
}

}  // namespace greenseg
