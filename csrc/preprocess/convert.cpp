#include "preprocess/convert.h"

#include <cmath>
#include <stdexcept>

#include "base/number_formatting.h"

namespace greenseg {
namespace {

// Returns the range of a few thousand nonzero samples. To exclude stuck pixels and captions, it
// drops values above twice the 98th percentile, and then the lowest and highest 0.1%.
ValueRange estimate_robust_range(const Image& image) {
  constexpr int kSamplesPerAxis = 48;
  std::vector<float> values;
  image.dispatch_sample_type([&](auto type) {
    for (int y = 0; y < image.height; y += 1 + image.height / kSamplesPerAxis) {
      for (int channel = 0; channel < image.channel_count; ++channel) {
        const auto* row = image.get_samples<decltype(type)>(y, channel);
        for (int x = y % 7 % image.width; x < image.width; x += 1 + image.width / kSamplesPerAxis) {
          if (row[x * image.pixel_stride] != 0) values.push_back(row[x * image.pixel_stride]);
        }
      }
    }
  });
  if (values.empty()) return {0, compute_value_range(image, 0, image.channel_count).high};
  const auto select_by_rank = [&](size_t rank) {
    std::nth_element(values.begin(), values.begin() + rank, values.end());
    return values[rank];
  };
  const float limit = 2 * std::abs(select_by_rank(values.size() - 1 - values.size() / 50));
  values.erase(std::remove_if(values.begin(), values.end(), [&](float v) { return v > limit; }),
               values.end());
  const size_t trim_count = values.size() / 1000;
  return {select_by_rank(trim_count), select_by_rank(values.size() - 1 - trim_count)};
}

}  // namespace

ValueRange compute_value_range(const Image& image, int first_channel, int end_channel) {
  return image.dispatch_sample_type([&](auto type) {
    using T = decltype(type);
    T low = *image.get_samples<T>(0, first_channel);
    T high = low;
    bool all_finite = true;
    for (int y = 0; y < image.height; ++y) {
      for (int channel = first_channel; channel < end_channel; ++channel) {
        const T* sample = image.get_samples<T>(y, channel);
        for (int x = 0; x < image.width; ++x, sample += image.pixel_stride) {
          low = std::min(low, *sample);
          high = std::max(high, *sample);
          all_finite &= *sample - *sample == 0;
        }
      }
    }
    if (!all_finite)
      throw std::invalid_argument(
          "the image contains NaN or infinite values, expected finite intensities");
    return ValueRange{static_cast<double>(low), static_cast<double>(high)};
  });
}

IntensityScaling compute_uint8_scaling(const Image& image) {
  if (image.sample_type == SampleType::kUint8) return {0, 1};
  if (image.sample_type == SampleType::kFloat32) compute_value_range(image, 0, image.channel_count);
  const auto [low, high] = estimate_robust_range(image);
  if (low < -0.1 * std::abs(high)) {
    throw std::invalid_argument("the image contains values down to " + format_number(low) +
                                ", expected intensities from 0");
  }
  // Interpolation leaves floats slightly outside their nominal range.
  const double overshoot = image.sample_type == SampleType::kFloat32 ? 1.25 : 1;
  for (const int bit_depth : {1, 8, 10, 12, 14, 16}) {
    const int full_scale = (1 << bit_depth) - 1;
    if (high <= full_scale * overshoot) return {0, static_cast<float>(255.0 / full_scale)};
  }
  return {0, static_cast<float>(255 / high)};
}

Image ImageConverter::convert_to_rgb(const Image& image, IntensityScaling scaling,
                                     ThreadPool& pool) {
  if (image.is_packed_rgb()) return image;
  uint8_t* bytes = rgb_buffer_.reserve(3 * image.size());
  const auto convert_rows = [&](Worker& worker, int begin, int end) {
    image.dispatch_sample_type([&](auto type) {
      using T = decltype(type);
      const int width = image.width;
      const int pitch = image.pixel_stride;
      const int last_channel = image.channel_count - 1;
      for (int y = begin; y < end; ++y) {
        const T* red = image.get_samples<T>(y, 0);
        const T* green = image.get_samples<T>(y, last_channel / 2);
        const T* blue = image.get_samples<T>(y, last_channel);
        uint8_t* __restrict out = bytes + size_t{3} * y * width;
        for (int x = 0, offset = 0; x < width; ++x, offset += pitch, out += 3) {
          out[0] = scale_sample<uint8_t>(red[offset], scaling);
          out[1] = scale_sample<uint8_t>(green[offset], scaling);
          out[2] = scale_sample<uint8_t>(blue[offset], scaling);
        }
      }
    });
    const uint64_t sample_bytes = static_cast<int>(image.sample_type);
    worker.profiler.add_ops(OpCount{0, sample_bytes + 1, sample_bytes > 1 ? 6u : 0u} *
                            (3 * (end - begin) * image.width));
  };
  pool.parallel_for(image.height, kConversionRowsPerTask, Stage::kNormalize, convert_rows);
  Image packed{bytes, image.width, image.height, ptrdiff_t{3} * image.width};
  packed.origin_x = image.origin_x;
  packed.origin_y = image.origin_y;
  return packed;
}

GrayImage ImageConverter::convert_to_gray(const Image& image, IntensityScaling scaling,
                                          ThreadPool& pool) {
  uint16_t* gray = gray_buffer_.reserve(image.size());
  const bool is_gray8 = image.sample_type == SampleType::kUint8 && image.pixel_stride == 1;
  const Image uint8_image = is_gray8 ? image : convert_to_rgb(image, scaling, pool);
  Profiler& profiler = pool.get_main_worker().profiler;
  profiler.enter_stage(Stage::kNormalize);
  for (int y = 0; y < image.height; ++y) {
    const uint8_t* source = uint8_image.get_row(y);
    uint16_t* out = gray + ptrdiff_t{y} * image.width;
    if (is_gray8) std::copy_n(source, image.width, out);
    for (int x = 0; x < image.width && !is_gray8; ++x, source += 3) {
      out[x] = static_cast<uint16_t>((source[0] + source[1] + source[2] + 1) / 3);
    }
  }
  profiler.add_ops((is_gray8 ? OpCount{1, 3} : OpCount{5, 5}) * image.size());
  return {gray, image.width, image.height};
}

}  // namespace greenseg
