#include "preprocess/fluorescence/float_image.h"

#include <array>
#include <atomic>
#include <stdexcept>

#include "preprocess/resample.h"

namespace greenseg {
namespace {

int mirror_index(int index, int count) {
  return index < count ? index : std::max(2 * count - 1 - index, 0);
}

// Returns whether all samples are finite.
template <class T>
bool convert_row(const T* source, int pitch, int width, float* __restrict out) {
  if (pitch == 1) {  // this case is separate so that it is vectorized
    for (int x = 0; x < width; ++x) out[x] = source[x];
  } else {
    for (int x = 0; x < width; ++x) out[x] = source[x * pitch];
  }
  int any_nonfinite = 0;
  for (int x = 0; x < width && std::is_floating_point_v<T>; ++x) {
    any_nonfinite |= !(out[x] - out[x] == 0);
    out[x] = std::min(std::max(out[x], -kMaxIntensity), kMaxIntensity);
  }
  return any_nonfinite == 0;
}

// Adds kRowCount weighted rows to `sums`, and the weights of zero samples to `zero_weights`.
template <int kRowCount, bool kTrackZeros>
void add_rows(const float* rows, ptrdiff_t stride, const uint16_t* weights, int left, int right,
              float* __restrict sums, float* __restrict zero_weights) {
  float row_weights[kRowCount];
  for (int i = 0; i < kRowCount; ++i) row_weights[i] = static_cast<float>(weights[i]) / kWeightOne;
  for (int x = left; x < right; ++x) {
    float sum = sums[x];
    float zero_weight = kTrackZeros ? zero_weights[x] : 0;
    for (int i = 0; i < kRowCount; ++i) {
      const float value = rows[i * stride + x];
      sum += row_weights[i] * value;
      zero_weight += value == 0 ? row_weights[i] : 0.f;
    }
    sums[x] = sum;
    if (kTrackZeros) zero_weights[x] = zero_weight;
  }
}

template <bool kTrackZeros>
constexpr std::array kAddRows{add_rows<1, kTrackZeros>, add_rows<2, kTrackZeros>,
                              add_rows<3, kTrackZeros>, add_rows<4, kTrackZeros>};

bool has_zero(const float* values, int count) {
  int any_zero = 0;
  for (int x = 0; x < count; ++x) any_zero |= values[x] == 0 ? -1 : 0;
  return any_zero != 0;
}

// If kTapCount is 0, the tap count is read from the filter.
template <int kTapCount>
void filter_row(const float* sums, const ResamplingFilter& filter, const float* weights,
                float* __restrict out) {
  const int tap_count = kTapCount ? kTapCount : filter.tap_count;
  for (size_t x = 0; x < filter.starts.size(); ++x, weights += tap_count) {
    const float* source = sums + filter.starts[x];
    float sum = source[0] * weights[0];
    for (int tap = 1; tap < tap_count; ++tap) sum += source[tap] * weights[tap];
    out[x] = sum;
  }
}

}  // namespace

FloatImage despeckle_to_float(const Image& image, int channel, ScratchBuffer<float>& buffer,
                              ThreadPool& pool) {
  float* intensities = buffer.reserve(image.size());
  const int width = image.width;
  const int height = image.height;
  std::atomic<bool> has_zeros = false;
  pool.parallel_for(height, 64, Stage::kNormalize, [&](Worker& worker, int begin, int end) {
    // `rows` is a ring buffer of three rows. The image is mirrored about its outermost pixels.
    auto* rows = reinterpret_cast<float*>(worker.arena.reserve(3 * sizeof(float) * (width + 2)));
    const auto get_row = [&](int y) { return rows + ptrdiff_t{(y + 3) % 3} * (width + 2) + 1; };
    for (int y = begin - 1; y <= end; ++y) {
      float* below = get_row(y);
      const int source_y = std::clamp(y < 0 ? 1 : y == height ? y - 2 : y, 0, height - 1);
      const bool all_finite = image.dispatch_sample_type([&](auto type) {
        return convert_row(image.get_samples<decltype(type)>(source_y, channel), image.pixel_stride,
                           width, below);
      });
      if (!all_finite)
        throw std::invalid_argument(
            "the image contains NaN or infinite values, expected finite intensities");
      below[-1] = below[std::min(1, width - 1)];
      below[width] = below[std::max(width - 2, 0)];
      if (y <= begin) continue;
      const float* above = get_row(y - 2);
      const float* center = get_row(y - 1);
      float* __restrict out = intensities + ptrdiff_t{y - 1} * width;
      for (int x = 0; x < width; ++x) {
        const float vertical_max = std::max(above[x], below[x]);
        out[x] =
            std::min(center[x], std::max(vertical_max, std::max(center[x - 1], center[x + 1])));
      }
      if (!has_zeros && has_zero(out, width)) has_zeros = true;
    }
    worker.profiler.add_ops(OpCount{0, 34, 6} * (uint64_t{1} * (end - begin) * width));
  });
  return {intensities, width, height, has_zeros};
}

ResampledChannel resample_channel(FloatImage source, const Grid& grid, int size_multiple,
                                  ScratchBuffer<float>& buffer, ThreadPool& pool) {
  pool.get_main_worker().profiler.enter_stage(Stage::kResample);
  const int width = static_cast<int>(ceil_div(grid.x.count, size_multiple)) * size_multiple;
  const int height = static_cast<int>(ceil_div(grid.y.count, size_multiple)) * size_multiple;
  const size_t pixel_count = static_cast<size_t>(width) * height;
  float* means = buffer.reserve(uint64_t{2} * pixel_count);
  float* zero_fractions = means + pixel_count;

  const ResamplingFilter filter_x(grid.x, source.width);
  const ResamplingFilter filter_y(grid.y, source.height);
  std::vector<float> weights(filter_x.weights.begin(), filter_x.weights.end());
  for (float& weight : weights) weight /= kWeightOne;
  const int tap_count = filter_x.tap_count;
  const int left = filter_x.starts.front();
  const int right = filter_x.starts.back() + tap_count;
  const auto apply_filter_x = tap_count == 2   ? filter_row<2>
                              : tap_count == 3 ? filter_row<3>
                                               : filter_row<0>;
  const auto& add_rows_table = source.may_have_zeros ? kAddRows<true> : kAddRows<false>;

  pool.parallel_for(height, 32, Stage::kResample, [&](Worker& worker, int begin, int end) {
    auto* scratch =
        reinterpret_cast<float*>(worker.arena.reserve(2 * sizeof(float) * source.width));
    float* __restrict sums = scratch;
    float* __restrict zero_weights = scratch + source.width;
    for (int y = begin; y < end; ++y) {
      const int grid_y = mirror_index(y, grid.y.count);
      std::fill(sums + left, sums + right, 0.f);
      if (source.may_have_zeros) std::fill(zero_weights + left, zero_weights + right, 0.f);
      for (int tap = 0; tap < filter_y.tap_count; tap += 4) {
        add_rows_table[std::min(filter_y.tap_count - tap, 4) - 1](
            source.get_row(filter_y.starts[grid_y] + tap), source.width,
            &filter_y.weights[grid_y * filter_y.tap_count + tap], left, right, sums, zero_weights);
      }
      const bool any_zero =
          source.may_have_zeros && std::any_of(zero_weights + left, zero_weights + right,
                                               [](float weight) { return weight > 0; });
      float* mean = means + ptrdiff_t{y} * width;
      float* zero_fraction = zero_fractions + ptrdiff_t{y} * width;
      apply_filter_x(sums, filter_x, weights.data(), mean);
      if (any_zero) {
        apply_filter_x(zero_weights, filter_x, weights.data(), zero_fraction);
      } else {
        std::fill_n(zero_fraction, grid.x.count, 0.f);
      }
      for (int x = grid.x.count; x < width; ++x) {
        mean[x] = mean[mirror_index(x, grid.x.count)];
        zero_fraction[x] = zero_fraction[mirror_index(x, grid.x.count)];
      }
      worker.profiler.add_ops(OpCount{0, 8u * tap_count + 8, 2u * tap_count} *
                              (width * (any_zero ? 2u : 1u)));
    }
    worker.profiler.add_ops(OpCount{0, 8, source.may_have_zeros ? 5u : 2u} *
                            (uint64_t{1} * (end - begin) * (right - left) * filter_y.tap_count));
  });
  return {{means, width, height}, {zero_fractions, width, height}};
}

}  // namespace greenseg
