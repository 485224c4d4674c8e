#include "preprocess/resample.h"

namespace greenseg {

ResamplingFilter::ResamplingFilter(const GridAxis& axis, int source_size) : starts(axis.count) {
  const int64_t spacing = axis.spacing;
  const int64_t span = std::max(spacing, kSpacingOne);
  const bool is_aligned = spacing % kSpacingOne == 0;
  tap_count = static_cast<int>(
      std::min<int64_t>(ceil_div(span, kSpacingOne) + (is_aligned ? 0 : 1), source_size));
  weights.resize(static_cast<size_t>(axis.count) * tap_count);
  for (int i = 0; i < axis.count; ++i) {
    const int64_t left =
        (axis.first_index + i) * spacing + (spacing - span) / 2 - axis.origin * kSpacingOne;
    starts[i] = static_cast<int>(
        std::clamp<int64_t>(floor_div(left, kSpacingOne), 0, source_size - tap_count));
    // Weight that lies outside the image is assigned to its first or last pixel.
    int previous_cumulative = 0;
    for (int tap = 0; tap < tap_count; ++tap) {
      const int64_t covered =
          std::clamp<int64_t>((starts[i] + tap + 1) * kSpacingOne - left, 0, span);
      const int cumulative =
          tap + 1 == tap_count ? kWeightOne : (covered * kWeightOne + span / 2) / span;
      weights[i * tap_count + tap] = static_cast<uint16_t>(cumulative - previous_cumulative);
      previous_cumulative = cumulative;
    }
  }
}

void resample_gray(GrayImage source, const Grid& grid, int32_t* out, ThreadPool& pool) {
  pool.get_main_worker().profiler.enter_stage(Stage::kResample);
  const ResamplingFilter filter_x(grid.x, source.width);
  const ResamplingFilter filter_y(grid.y, source.height);
  pool.parallel_for(grid.y.count, 32, Stage::kResample, [&](Worker& worker, int begin, int end) {
    const int width = grid.x.count;
    const int tap_count = filter_x.tap_count;
    const int left = filter_x.starts.front();
    const int right = filter_x.starts.back() + tap_count;
    auto* __restrict sums = reinterpret_cast<uint32_t*>(worker.arena.reserve(4 * source.width));
    for (int y = begin; y < end; ++y) {
      std::fill(sums + left, sums + right, 0);
      for (int tap = 0; tap < filter_y.tap_count; ++tap) {
        const uint16_t* row = source.get_row(filter_y.starts[y] + tap);
        const uint16_t weight = filter_y.weights[y * filter_y.tap_count + tap];
        for (int x = left; x < right && weight; ++x) sums[x] += uint32_t{weight} * row[x];
      }
      const uint16_t* weights = filter_x.weights.data();
      int32_t* __restrict values = out + ptrdiff_t{y} * width;
      for (int x = 0; x < width; ++x, weights += tap_count) {
        uint32_t sum = kWeightOne / 2;
        for (int tap = 0; tap < tap_count; ++tap)
          sum += sums[filter_x.starts[x] + tap] * weights[tap];
        values[x] = static_cast<int32_t>(sum / kWeightOne);
      }
    }
    const uint64_t row_count = end - begin;
    worker.profiler.add_ops(OpCount{2, 10} * (row_count * (right - left) * filter_y.tap_count));
    worker.profiler.add_ops(OpCount{2u * tap_count + 1, 6u * tap_count + 8} * (row_count * width));
  });
}

}  // namespace greenseg
