#include "measure/classification/context_integral_image.h"

namespace greenseg {
namespace {

constexpr int kNuclearLevel = -24;
constexpr int kDarkLevel = 24;
constexpr int kBackgroundLevel = -72;
constexpr int kChunkWidth = 256;  // This many columns are summed per pass.

int16_t compute_abs(int16_t value) { return std::max<int16_t>(value, -value); }

// Accumulates the pixels [x, x + count) of row y, which must have a neighbor on either side. `sums`
// has a row of kChunkWidth values for each sum.
void accumulate_row(const FeatureMap* maps, int y, int x, int count, int16_t* __restrict sums) {
  using Context = ContextIntegralImage;
  const auto get_row = [&](int map_index, int dy) { return maps[map_index].get_row(y + dy) + x; };
  const int8_t* first = get_row(0, 0);
  const int8_t* second = get_row(1, 0);
  const int8_t* third = get_row(2, 0);
  const int8_t* relative = get_row(3, 0);
  const int8_t* fifth = get_row(4, 0);
  const int8_t* first_below = get_row(0, 1);
  const int8_t* second_below = get_row(1, 1);
  const int8_t* above = get_row(2, -1);
  const int8_t* below = get_row(2, 1);
  for (int i = 0; i < count; ++i) {
    const int16_t nuclear_mask = -(relative[i] > kNuclearLevel);
    const int16_t gradient =
        compute_abs(first[i + 1] - first[i]) + compute_abs(first_below[i] - first[i]);
    const int16_t dx = int16_t(third[i + 1] - third[i - 1]) >> 2;
    const int16_t dy = int16_t(below[i] - above[i]) >> 2;
    sums[Context::kPixelCount * kChunkWidth + i] += 1;
    sums[Context::kFirstMap * kChunkWidth + i] += first[i];
    sums[Context::kSecondMap * kChunkWidth + i] += second[i];
    sums[Context::kThirdMap * kChunkWidth + i] += third[i];
    sums[Context::kFifthMap * kChunkWidth + i] += fifth[i];
    sums[Context::kNuclearCount * kChunkWidth + i] -= nuclear_mask;
    sums[Context::kDarkNuclearCount * kChunkWidth + i] += relative[i] > kDarkLevel;
    sums[Context::kFirstMapInNuclei * kChunkWidth + i] += first[i] & nuclear_mask;
    sums[Context::kSecondMapInNuclei * kChunkWidth + i] += second[i] & nuclear_mask;
    sums[Context::kBackgroundCount * kChunkWidth + i] += third[i] < kBackgroundLevel;
    sums[Context::kFirstGradient * kChunkWidth + i] += gradient;
    sums[Context::kGradientInNuclei * kChunkWidth + i] += gradient & nuclear_mask;
    sums[Context::kSecondGradient * kChunkWidth + i] +=
        (compute_abs(second[i + 1] - second[i]) + compute_abs(second_below[i] - second[i])) &
        ~nuclear_mask;
    sums[Context::kTensorTrace * kChunkWidth + i] += int16_t(dx * dx + dy * dy) >> 1;
    sums[Context::kTensorDifference * kChunkWidth + i] += int16_t(dx * dx - dy * dy) >> 1;
    sums[Context::kTensorCross * kChunkWidth + i] += dx * dy;
  }
}

}  // namespace

void ContextIntegralImage::compute_totals(const ClassFeatureMaps& feature_maps, Box roi,
                                          ThreadPool& thread_pool) {
  // Blocks are anchored to the slide's origin.
  left_ = roi.x - static_cast<int>((feature_maps.grid.x.first_index + roi.x) % kBlockSize);
  top_ = roi.y - static_cast<int>((feature_maps.grid.y.first_index + roi.y) % kBlockSize);
  column_count_ = static_cast<int>(ceil_div(roi.x + roi.width - left_, kBlockSize));
  row_count_ = static_cast<int>(ceil_div(roi.y + roi.height - top_, kBlockSize));
  const size_t stride = column_count_ + 1;
  totals_ = storage_.reserve(stride * (row_count_ + 1));
  std::fill_n(totals_, stride, Totals{});
  const FeatureMap* maps = feature_maps.maps;
  thread_pool.parallel_for(row_count_, 8, Stage::kClasses, [&](Worker& worker, int begin, int end) {
    for (int row = begin; row < end; ++row) {
      Totals* output = totals_ + (row + 1) * stride;
      *output = {};
      for (int column = 0; column < column_count_; column += kChunkWidth / kBlockSize) {
        int16_t sums[kSumCount * kChunkWidth] = {};
        const int block_count = std::min(column_count_ - column, kChunkWidth / kBlockSize);
        const int x = left_ + column * kBlockSize;
        const int begin_x = std::max(x, 1);
        const int end_x = std::min(x + block_count * kBlockSize, maps->width - 1);
        for (int y = top_ + row * kBlockSize, remaining_rows = kBlockSize; remaining_rows > 0;
             ++y, --remaining_rows) {
          if (y < 0 || y >= maps->height || begin_x >= end_x) continue;
          accumulate_row(maps, y, begin_x, end_x - begin_x, sums + (begin_x - x));
        }
        for (int block = 0; block < block_count; ++block, ++output) {
          for (int sum_index = 0; sum_index < kSumCount; ++sum_index) {
            const int16_t* column_sums = &sums[sum_index * kChunkWidth + block * kBlockSize];
            output[1][sum_index] = output[0][sum_index] + (column_sums[0] + column_sums[1] +
                                                           column_sums[2] + column_sums[3]);
          }
        }
      }
      worker.profiler.add_ops(OpCount{66, 90} *
                              (uint64_t{kBlockSize} * kBlockSize * column_count_));
    }
  });
  thread_pool.get_main_worker().profiler.enter_stage(Stage::kClasses);
  for (size_t block = stride; block < stride * (row_count_ + 1); ++block) {
    for (int sum_index = 0; sum_index < kSumCount; ++sum_index)
      totals_[block][sum_index] += totals_[block - stride][sum_index];
  }
}

ContextIntegralImage::Sums ContextIntegralImage::get_window_sums(int y, int x, int radius) const {
  const auto get_block_boundary = [&](int position, int offset, int size) {
    return static_cast<size_t>(
        std::clamp<int64_t>(floor_div(position, kBlockSize) + offset, 0, size));
  };
  const size_t left = get_block_boundary(x - left_, -radius, column_count_);
  const size_t right = get_block_boundary(x - left_, radius + 1, column_count_);
  const Totals* upper =
      totals_ + get_block_boundary(y - top_, -radius, row_count_) * (column_count_ + 1);
  const Totals* lower =
      totals_ + get_block_boundary(y - top_, radius + 1, row_count_) * (column_count_ + 1);
  Sums sums;
  for (int sum_index = 0; sum_index < kSumCount; ++sum_index) {
    sums[sum_index] = static_cast<int32_t>(lower[right][sum_index] - lower[left][sum_index] -
                                           upper[right][sum_index] + upper[left][sum_index]);
  }
  return sums;
}

}  // namespace greenseg
