#include "measure/statistics.h"

#include <cmath>

namespace greenseg {
namespace {

// Returns the mean of the order statistics `lower` and `upper`, which must be equal or consecutive.
template <class T>
double average_order_statistics(T* values, size_t count, size_t lower, size_t upper) {
  std::nth_element(values, values + upper, values + count);
  const double lower_value =
      lower == upper ? values[upper] : *std::max_element(values, values + upper);
  return (lower_value + values[upper]) / 2;
}

// For integers, a histogram pass leaves few values to partition, and has no branch to mispredict.
template <class T>
double compute_median(T* values, size_t count, T min_value, T max_value) {
  size_t lower = (count - 1) / 2;
  size_t upper = count / 2;
  if constexpr (std::is_integral_v<T>) {
    constexpr int kBinCount = 128;
    int shift = 0;
    while ((max_value - min_value) >> shift >= kBinCount) ++shift;
    uint32_t bins[kBinCount] = {};
    for (size_t i = 0; i < count; ++i) ++bins[(values[i] - min_value) >> shift];
    unsigned first_bin = 0;
    for (; bins[first_bin] <= lower; ++first_bin) {
      lower -= bins[first_bin];
      upper -= bins[first_bin];
    }
    unsigned last_bin = first_bin;
    for (size_t cumulative_count = bins[first_bin]; cumulative_count <= upper;)
      cumulative_count += bins[++last_bin];
    if (shift == 0) return min_value + (first_bin + last_bin) / 2.0;
    size_t kept_count = 0;
    for (size_t i = 0; i < count; ++i) {
      const T value = values[i];
      values[kept_count] = value;
      kept_count +=
          static_cast<unsigned>((value - min_value) >> shift) - first_bin <= last_bin - first_bin;
    }
    count = kept_count;
  }
  return average_order_statistics(values, count, lower, upper);
}

template <class T>
IntensityStatistics compute_typed_statistics(const RleMask& runs, const Image& image, int channel,
                                             size_t count) {
  thread_local std::vector<T> buffer;
  if (buffer.size() < count) buffer.resize(count);
  T* values = buffer.data();
  T* next = values;
  for (const Run& run : runs) {
    const T* samples = image.get_samples<T>(run.y, channel);
    const ptrdiff_t pitch = image.pixel_stride;
    for (int x = run.begin, end = run.end; x < end; ++x) *next++ = samples[x * pitch];
  }
  T min_value = values[0];
  T max_value = min_value;
  for (size_t i = 0; i < count; ++i) {
    min_value = std::min(min_value, values[i]);
    max_value = std::max(max_value, values[i]);
  }
  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  using Offset = std::conditional_t<std::is_integral_v<T>, uint32_t, double>;
  // The sums are relative to the minimum, which preserves the precision of the variance.
  Sum sum = 0;
  Sum squared_sum = 0;
  for (size_t i = 0; i < count; ++i) {
    const Offset offset = Offset(values[i]) - min_value;
    sum += offset;
    squared_sum += offset * offset;
  }
  const double pixel_count = static_cast<double>(count);
  const double mean = sum / pixel_count;
  const double total = sum + pixel_count * min_value;
  return {total / pixel_count, compute_median(values, count, min_value, max_value),
          std::sqrt(std::max(squared_sum / pixel_count - mean * mean, 0.0)),
          static_cast<double>(max_value), total};
}

}  // namespace

IntensityStatistics compute_intensity_statistics(const RleMask& runs, const Image& image,
                                                 int channel, Profiler& profiler) {
  const size_t count = compute_area(runs);
  if (count == 0) return {NAN, NAN, NAN, NAN, 0};
  profiler.add_ops(OpCount{14, 22} * count);
  profiler.add_ops({300, 800, 10});
  return image.dispatch_sample_type([&](auto type) {
    return compute_typed_statistics<decltype(type)>(runs, image, channel, count);
  });
}

std::vector<Column> make_channel_columns(const Image& image,
                                         std::initializer_list<const char*> quantities) {
  std::vector<Column> columns;
  for (int channel = 0; channel < image.channel_count; ++channel) {
    for (const char* quantity : quantities) columns.push_back({quantity, Unit::kNone, channel});
  }
  return columns;
}

}  // namespace greenseg
