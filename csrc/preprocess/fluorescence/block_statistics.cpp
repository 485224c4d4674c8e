#include "preprocess/fluorescence/block_statistics.h"

#include <cmath>

namespace greenseg {
namespace {

constexpr int kFinePerCoarse = kCoarseBlockSize / kFineBlockSize;
constexpr int kMaxLag = kCoarseBlockSize / 2;
constexpr float kDeviationPerDifference = 0.63f;  // for Gaussian noise
constexpr float kDeviationPerQuantizationStep = 1;
// A step larger than the background divided by this is a synthetic edge, not quantization.
constexpr float kMinStepsInBackground = 6;

void compute_fine_means(FloatImage image, int fine_row, float* __restrict out) {
  const float* a = image.get_row(kFineBlockSize * fine_row);
  const float* b = a + image.width;
  const float* c = b + image.width;
  const float* d = c + image.width;
  const auto sum_column = [&](int x) { return (a[x] + b[x]) + (c[x] + d[x]); };
  for (int x = 0; x < image.width / kFineBlockSize; ++x) {
    out[x] = ((sum_column(4 * x) + sum_column(4 * x + 1)) +
              (sum_column(4 * x + 2) + sum_column(4 * x + 3))) /
             16;
  }
}

// Estimates noise from the mixed second difference, which vanishes on smooth shapes and
// axis-aligned edges. Its pixels are `lag` apart, so that their noise is uncorrelated. Each
// estimate reads only the pixels of its coarse block.
void estimate_block_noise(FloatImage image, int coarse_row, int lag,
                          std::vector<float>& column_sums, float* out) {
  const int span = kCoarseBlockSize - lag;
  std::fill(column_sums.begin(), column_sums.end(), 0.f);
  float* __restrict sums = column_sums.data();
  for (int y = 0; y < span; ++y) {
    const float* upper = image.get_row(kCoarseBlockSize * coarse_row + y);
    const float* lower = upper + lag * image.width;
    for (int x = 0; x + lag < image.width; ++x) {
      sums[x] += std::abs((upper[x] - upper[x + lag]) - (lower[x] - lower[x + lag]));
    }
  }
  for (int block = 0; block < image.width / kCoarseBlockSize; ++block) {
    float sum = 0;
    for (int x = 0; x < span; ++x) sum += sums[block * kCoarseBlockSize + x];
    out[block] = sum * kDeviationPerDifference / static_cast<float>(span * span);
  }
}

// Writes, for each source column, the minimum nonzero difference to the next column over a few rows
// of the coarse block, or kMaxIntensity. Where JPEG or a filter has removed the noise, this is the
// image's quantization step.
void find_quantization_steps(FloatImage source, const GridAxis& axis_y, int coarse_row, int left,
                             int right, float* __restrict steps) {
  std::fill(steps + left, steps + right, kMaxIntensity);
  for (int fine_row = 0; fine_row < kFinePerCoarse; ++fine_row) {
    const int64_t y = axis_y.get_first_source_pixel(coarse_row * kCoarseBlockSize +
                                                    fine_row * kFineBlockSize + 1);
    const float* row =
        source.get_row(static_cast<int>(std::clamp<int64_t>(y, 0, source.height - 1)));
    for (int x = left; x < right; ++x) {
      const float step = std::abs(row[x + 1] - row[x]);
      steps[x] = std::min(steps[x], step > 0 ? step : kMaxIntensity);
    }
  }
}

// Mirrored blocks are excluded, since they would double the width of a line along the border.
void find_peak_levels(const FloatMap& fine_means, const Grid& grid, FloatMap& peaks) {
  const int width = std::max(grid.x.count / kFineBlockSize, 2);
  const int height = std::max(grid.y.count / kFineBlockSize, 2);
  for (int y = 0; y + 1 < height; ++y) {
    const float* upper = fine_means.get_row(y);
    const float* lower = fine_means.get_row(y + 1);
    float* out = peaks.get_row(y / kFinePerCoarse);
    for (int x = 0; x + 1 < width; ++x) {
      const float level =
          std::min(std::min(upper[x], upper[x + 1]), std::min(lower[x], lower[x + 1]));
      out[x / kFinePerCoarse] = std::max(out[x / kFinePerCoarse], level);
    }
  }
}

}  // namespace

BlockStatistics compute_block_statistics(FloatImage source, const ResampledChannel& resampled,
                                         const Grid& grid, ThreadPool& pool) {
  const int width = resampled.mean.width / kCoarseBlockSize;
  const int height = resampled.mean.height / kCoarseBlockSize;
  BlockStatistics blocks{{kFinePerCoarse * width, kFinePerCoarse * height},
                         {width, height, -kMaxIntensity},
                         {width, height, kMaxIntensity},
                         {width, height, kMaxIntensity},
                         {width, height}};
  const int lag =
      static_cast<int>(std::clamp<int64_t>(ceil_div(2 * kSpacingOne, grid.x.spacing), 2, kMaxLag));
  const auto get_source_column = [&](int coarse_column) {
    const int64_t x = grid.x.get_first_source_pixel(coarse_column * kCoarseBlockSize);
    return static_cast<int>(std::clamp<int64_t>(x, 0, source.width - 1));
  };

  pool.parallel_for(height, 4, Stage::kNormalize, [&](Worker& worker, int begin, int end) {
    std::vector<float> zero_fractions(blocks.fine_means.width);
    std::vector<float> column_sums(resampled.mean.width);
    std::vector<float> steps(source.width);
    const int left = get_source_column(0);
    const int right = get_source_column(width);
    for (int y = begin; y < end; ++y) {
      float* minimum = blocks.minimum.get_row(y);
      float* nonzero_minimum = blocks.nonzero_minimum.get_row(y);
      float* noise = blocks.noise.get_row(y);
      for (int fine_row = kFinePerCoarse * y; fine_row < kFinePerCoarse * (y + 1); ++fine_row) {
        float* means = blocks.fine_means.get_row(fine_row);
        compute_fine_means(resampled.mean, fine_row, means);
        compute_fine_means(resampled.zero_fraction, fine_row, zero_fractions.data());
        for (int fine_x = 0; fine_x < blocks.fine_means.width; ++fine_x) {
          const int x = fine_x / kFinePerCoarse;
          minimum[x] = std::min(minimum[x], means[fine_x]);
          nonzero_minimum[x] = std::min(nonzero_minimum[x],
                                        zero_fractions[fine_x] > 0 ? kMaxIntensity : means[fine_x]);
        }
      }
      estimate_block_noise(resampled.mean, y, lag, column_sums, noise);
      find_quantization_steps(source, grid.y, y, left, right, steps.data());
      for (int x = 0; x < width; ++x) {
        float step = kMaxIntensity;
        const int end_column = get_source_column(x + 1);
        for (int column = get_source_column(x); column < end_column; ++column) {
          step = std::min(step, steps[column]);
        }
        if (step == kMaxIntensity) continue;
        step = std::min(step, std::abs(minimum[x]) / kMinStepsInBackground);
        noise[x] = std::max(noise[x], kDeviationPerQuantizationStep * step);
      }
    }
    const uint64_t row_count = end - begin;
    worker.profiler.add_ops(OpCount{0, 30, 7} *
                            (row_count * kCoarseBlockSize * resampled.mean.width));
    worker.profiler.add_ops(OpCount{0, 16, 4} * (row_count * kFinePerCoarse * (right - left)));
  });
  pool.get_main_worker().profiler.enter_stage(Stage::kNormalize);
  find_peak_levels(blocks.fine_means, grid, blocks.peak);
  pool.get_main_worker().profiler.add_ops(OpCount{2, 24, 4} * blocks.fine_means.values.size());
  return blocks;
}

}  // namespace greenseg
