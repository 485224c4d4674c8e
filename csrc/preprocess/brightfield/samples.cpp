#include "preprocess/brightfield/samples.h"

#include <cmath>

namespace greenseg {

ColorSamples::ColorSamples(const Image& image, IntensityScaling scaling) {
  constexpr int kMinSampleCount = 2048;
  constexpr int kMaxSampleCount = 8192;
  const double pixel_count = static_cast<double>(image.size());
  const double target_count =
      std::clamp<double>(pixel_count / 64, kMinSampleCount, kMaxSampleCount);
  const int step = std::max(1, static_cast<int>(std::sqrt(pixel_count / target_count)));
  const int left = std::min(step, image.width) / 2;
  const int top = std::min(step, image.height) / 2;
  column_count = static_cast<int>(ceil_div(image.width - left, step));
  colors.resize(column_count * ceil_div(image.height - top, step));
  for (int c = 0; c < 3; ++c) {
    Histogram histogram(0, 256);
    image.dispatch_sample_type([&](auto type) {
      const auto to_uint8 = [&](auto sample) { return scale_sample<uint8_t>(sample, scaling); };
      const int channel = c * (image.channel_count - 1) / 2;
      Rgb* color = colors.data();
      for (int y = top; y < image.height; y += step) {
        const auto* upper = image.get_samples<decltype(type)>(std::max(y - 1, 0), channel);
        const auto* lower = image.get_samples<decltype(type)>(y, channel);
        for (int x = left; x < image.width; x += step, ++color) {
          const int previous = image.pixel_stride * std::max(x - 1, 0);
          const int current = image.pixel_stride * x;
          (*color)[c] = (to_uint8(upper[previous]) + to_uint8(upper[current]) +
                         to_uint8(lower[previous]) + to_uint8(lower[current]) + 2) /
                        4;
          histogram.add_value((*color)[c]);
        }
      }
    });
    white_point[c] = static_cast<uint8_t>(histogram.compute_percentile(99.5));
  }
}

}  // namespace greenseg
