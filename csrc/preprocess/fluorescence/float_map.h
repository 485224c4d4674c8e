// Small float images, and the filters that compute the local statistics.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

namespace greenseg {

// Reads beyond the edges replicate the nearest value.
struct FloatMap {
  int width = 0;
  int height = 0;
  std::vector<float> values;

  FloatMap(int column_count, int row_count, float fill_value = 0)
      : width(column_count),
        height(row_count),
        values(static_cast<size_t>(column_count) * row_count, fill_value) {}

  float* get_row(int y) { return values.data() + ptrdiff_t{y} * width; }
  const float* get_row(int y) const {
    return values.data() + ptrdiff_t{std::clamp(y, 0, height - 1)} * width;
  }
};

// Replaces each value by combine(previous, current, next), along rows and then along columns.
template <class Combine>
FloatMap apply_separable_filter(FloatMap map, Combine combine, int iteration_count = 1) {
  FloatMap row_filtered(map.width, map.height);
  const FloatMap& clamped_rows = row_filtered;
  const int last = map.width - 1;
  for (int iteration = 0; iteration < iteration_count; ++iteration) {
    for (int y = 0; y < map.height; ++y) {
      const float* source = map.get_row(y);
      float* __restrict out = row_filtered.get_row(y);
      out[0] = combine(source[0], source[0], source[std::min(1, last)]);
      for (int x = 1; x < last; ++x) out[x] = combine(source[x - 1], source[x], source[x + 1]);
      out[last] = combine(source[std::max(last - 1, 0)], source[last], source[last]);
    }
    for (int y = 0; y < map.height; ++y) {
      const float* above = clamped_rows.get_row(y - 1);
      const float* center = clamped_rows.get_row(y);
      const float* below = clamped_rows.get_row(y + 1);
      float* __restrict out = map.get_row(y);
      for (int x = 0; x <= last; ++x) out[x] = combine(above[x], center[x], below[x]);
    }
  }
  return map;
}

inline FloatMap erode_map(FloatMap map, int radius) {
  const auto select_min = [](float a, float b, float c) { return std::min(std::min(a, b), c); };
  return apply_separable_filter(std::move(map), select_min, radius);
}

inline FloatMap dilate_map(FloatMap map, int radius) {
  const auto select_max = [](float a, float b, float c) { return std::max(std::max(a, b), c); };
  return apply_separable_filter(std::move(map), select_max, radius);
}

inline FloatMap smooth_map(FloatMap map) {
  return apply_separable_filter(
      std::move(map), [](float a, float b, float c) { return (a + c + (b + b)) * 0.25f; });
}

// Interpolates linearly between the centers of `count` values, and writes 4 * count values.
inline void upsample_row_4x(const float* source, int count, float* __restrict out) {
  out[0] = out[1] = source[0];
  for (int x = 0; x + 1 < count; ++x) {
    const float slope = source[x + 1] - source[x];
    for (int i = 0; i < 4; ++i) out[4 * x + 2 + i] = source[x] + slope * (0.125f + 0.25f * i);
  }
  out[4 * count - 2] = out[4 * count - 1] = source[count - 1];
}

// Row y of a 4x upsampling lies between source row (y - 2) >> 2 and the next. Returns the
// interpolation weight of the latter.
inline float get_lower_row_weight(int y) { return 0.125f + 0.25f * ((y - 2) & 3); }

inline FloatMap upsample_map_4x(const FloatMap& map) {
  FloatMap row_upsampled(4 * map.width, map.height);
  FloatMap upsampled(4 * map.width, 4 * map.height);
  const FloatMap& clamped_rows = row_upsampled;
  for (int y = 0; y < map.height; ++y)
    upsample_row_4x(map.get_row(y), map.width, row_upsampled.get_row(y));
  for (int y = 0; y < upsampled.height; ++y) {
    const float* upper = clamped_rows.get_row((y - 2) >> 2);
    const float* lower = clamped_rows.get_row((y + 2) >> 2);
    const float weight = get_lower_row_weight(y);
    float* __restrict out = upsampled.get_row(y);
    for (int x = 0; x < upsampled.width; ++x) out[x] = upper[x] + (lower[x] - upper[x]) * weight;
  }
  return upsampled;
}

// Returns log2 of a positive value to within 0.008. It is computed from the bit pattern, and is
// therefore identical on every CPU.
inline float approximate_log2(float value) {
  int32_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  const float fraction = static_cast<float>(bits & 0x7fffff) * 0x1p-23f;
  return static_cast<float>((bits >> 23) - 127) + fraction * (1.3466f - 0.3466f * fraction);
}

// Returns 2^exponent to within 0.3%, for an exponent from -126 to 127.
inline float approximate_exp2(float exponent) {
  const int32_t biased_exponent = static_cast<int32_t>(exponent + 127);
  const int32_t bits = biased_exponent << 23;
  const float fraction = exponent + 127 - static_cast<float>(biased_exponent);
  float power_of_two;
  std::memcpy(&power_of_two, &bits, sizeof power_of_two);
  return power_of_two * (1 + fraction * (0.6602f + 0.3398f * fraction));
}

}  // namespace greenseg
