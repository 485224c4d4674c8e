#include "preprocess/brightfield/color_resampler.h"

#include <cstring>

#include "kernels/kernels.h"

namespace greenseg {
namespace {

// Red, green and blue occupy 16-bit lanes of one uint64_t. The weights sum to 256, so no lane
// overflows. If kTapCount is 0, the tap count is read from the filter.
template <int kTapCount>
void filter_row(const uint16_t* values, const ResamplingFilter& filter, uint16_t* __restrict out) {
  const int tap_count = kTapCount ? kTapCount : filter.tap_count;
  const int width = static_cast<int>(filter.starts.size());
  const uint16_t* weights = filter.weights.data();
  const int* starts = filter.starts.data();
  const int left = starts[0];
  for (int x = 0; x < width; ++x, weights += tap_count) {
    const uint16_t* first_pixel = values + 3 * ptrdiff_t{starts[x] - left};
    uint64_t sum = 0;
    for (int tap = 0; tap < tap_count; ++tap) {
      uint64_t lanes;
      std::memcpy(&lanes, first_pixel + 3 * tap, sizeof lanes);
      sum += lanes * weights[tap];
    }
    std::memcpy(out + 4 * x, &sum, sizeof sum);
  }
}

}  // namespace

void ColorResampler::resample_row(int y, uint32_t* out, Worker& worker) const {
  const uint64_t tap_count = filter_x_.tap_count;
  const int left = filter_x_.starts.front();
  const int byte_count = 3 * (filter_x_.starts.back() + filter_x_.tap_count - left);
  const int lane_count = 4 * static_cast<int>(filter_x_.starts.size());
  auto* means = reinterpret_cast<uint16_t*>(
      worker.arena.reserve(sizeof(uint16_t) * (lane_count + byte_count + 1)));
  uint16_t* sums = means + lane_count;
  std::fill_n(sums, byte_count + 1, kWeightOne / 2);
  for (int tap = 0; tap < filter_y_.tap_count; ++tap)
    worker.kernels->add_row(image_.get_row(filter_y_.starts[y] + tap) + 3 * left,
                            filter_y_.weights[y * filter_y_.tap_count + tap], sums, byte_count);
  const auto apply_filter_x = tap_count == 1   ? filter_row<1>
                              : tap_count == 2 ? filter_row<2>
                              : tap_count == 3 ? filter_row<3>
                                               : filter_row<0>;
  for (int i = 0; i <= byte_count; ++i) sums[i] /= kWeightOne;
  apply_filter_x(sums, filter_x_, means);
  auto* __restrict colors = reinterpret_cast<uint8_t*>(out);
  for (int i = 0; i < lane_count; ++i) colors[i] = uint16_t(means[i] + kWeightOne / 2) / kWeightOne;
  worker.profiler.add_ops(OpCount{2, 5} * (uint64_t{1} * byte_count * filter_y_.tap_count));
  worker.profiler.add_ops(OpCount{8 * tap_count + 16, 10 * tap_count + 12} *
                          filter_x_.starts.size());
}

}  // namespace greenseg
