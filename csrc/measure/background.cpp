#include "measure/background.h"

namespace greenseg {
namespace {

constexpr int kBlockSizePx = 4;
constexpr int kRadiusSteps = 6;

}  // namespace

void BackgroundEstimator::sample_blocks(const Image& image, double diameter_px,
                                        ThreadPool& thread_pool) {
  step_ = std::max(static_cast<int>(diameter_px / 2 + 0.5), 2);
  left_ = -(image.origin_x % step_);
  top_ = -(image.origin_y % step_);
  column_count_ = static_cast<int>(ceil_div(image.width - left_, step_));
  row_count_ = static_cast<int>(ceil_div(image.height - top_, step_));
  means_.resize(size_t(column_count_) * row_count_ * image.channel_count);
  const int block_width = std::min({kBlockSizePx, step_, image.width});
  const int block_height = std::min({kBlockSizePx, step_, image.height});
  thread_pool.parallel_for(
      row_count_ * image.channel_count, 32, Stage::kMeasure,
      [&](Worker& worker, int begin, int end) {
        image.dispatch_sample_type([&](auto type) {
          for (int channel_row = begin; channel_row < end; ++channel_row) {
            const int top =
                std::clamp(top_ + channel_row % row_count_ * step_, 0, image.height - block_height);
            float* row_means = &means_[size_t(channel_row) * column_count_];
            std::fill_n(row_means, column_count_, 0.0f);
            for (int y = top; y < top + block_height; ++y) {
              const auto* row = image.get_samples<decltype(type)>(y, channel_row / row_count_);
              for (int column = 0; column < column_count_; ++column) {
                const auto* block =
                    row + std::clamp(left_ + column * step_, 0, image.width - block_width) *
                              image.pixel_stride;
                decltype(type + 0) sum = 0;
                for (int x = 0; x < block_width; ++x) sum += block[x * image.pixel_stride];
                row_means[column] += sum;
              }
            }
            for (int column = 0; column < column_count_; ++column)
              row_means[column] /= block_width * block_height;
          }
        });
        worker.profiler.add_ops(OpCount{16, 64, 5} * (uint64_t(end - begin) * column_count_));
      });
}

double BackgroundEstimator::estimate_level(int y, int x, int channel) const {
  const int row = (y - top_) / step_;
  const int column = (x - left_) / step_;
  const int left = std::max(column - kRadiusSteps, 0);
  const int right = std::min(column + kRadiusSteps + 1, column_count_);
  float nearby_means[(2 * kRadiusSteps + 1) * (2 * kRadiusSteps + 1)] = {};
  float* end = nearby_means;
  for (int lattice_row = std::max(row - kRadiusSteps, 0);
       lattice_row <= std::min(row + kRadiusSteps, row_count_ - 1); ++lattice_row) {
    const float* row_means = &means_[(size_t(channel) * row_count_ + lattice_row) * column_count_];
    end = std::copy(row_means + left, row_means + right, end);
  }
  float* decile = nearby_means + (end - nearby_means) / 10;
  std::nth_element(nearby_means, decile, end);
  return *decile;
}

}  // namespace greenseg
