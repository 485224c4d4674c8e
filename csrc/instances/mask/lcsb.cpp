#include "instances/mask/lcsb.h"

namespace greenseg {

void compute_lcsb_features(const FeatureMap& image, const int* pixel_indices, int count,
                           FeatureTable& table, Profiler& profiler) {
  table.resize(kLcsbFeatureCount, count);
  const ptrdiff_t pitch = table.get_feature(1) - table.get_feature(0);
  Patch patch = {};
  for (int i = 0; i < count; ++i) {
    const int top = pixel_indices[i] / image.width - kLcsbSide / 2;
    const int left = pixel_indices[i] % image.width - kLcsbSide / 2;
    const bool is_inside = left >= 0 && left + 16 <= image.width;
    int8_t* output = table.get_feature(0) + i;
    for (int y = 0; y < kLcsbSide; ++y) {
      const int8_t* row = image.get_row(top + y);
      if (is_inside) __builtin_memcpy(patch[y], row + left, 16);
      for (int x = 0; x < kLcsbSide && !is_inside; ++x)
        patch[y][x] = row[std::clamp(left + x, 0, image.width - 1)];
      for (int x = 0; x < kLcsbSide; ++x, output += pitch) *output = patch[y][x];
    }
    FeatureWriter features(output, pitch);
    compute_texture_features(patch, features, profiler);
  }
  profiler.add_ops(OpCount{0, 4 * kLcsbSide * kLcsbSide} * count);
}

FeatureMap LcsbBinarizer::refine_foreground(const FeatureMap& foreground, const FeatureMap& image,
                                            const LcsbSettings& lcsb, ThreadPool& thread_pool) {
  constexpr int kRowGrainSize = 64;
  constexpr int kBatchSize = 4 * kBlockWidth;
  const FeatureMap refined = *refined_.resize(1, foreground.width, foreground.height);
  if (tables_.size() < static_cast<size_t>(thread_pool.size())) tables_.resize(thread_pool.size());
  thread_pool.parallel_for(
      foreground.height, kRowGrainSize, Stage::kLcsb, [&](Worker& worker, int begin, int end) {
        std::vector<int> low_confidence_indices;
        for (int index = begin * foreground.width; index < end * foreground.width; ++index) {
          const int8_t value = refined.data[index] = foreground.data[index];
          if (lcsb.low <= value && value <= lcsb.high) low_confidence_indices.push_back(index);
        }
        worker.profiler.add_ops(OpCount{2, 2} * ((end - begin) * foreground.width));
        FeatureTable& table = tables_[worker.index];
        for (size_t batch_start = 0; batch_start < low_confidence_indices.size();
             batch_start += kBatchSize) {
          const int count = static_cast<int>(
              std::min<size_t>(kBatchSize, low_confidence_indices.size() - batch_start));
          compute_lcsb_features(image, &low_confidence_indices[batch_start], count, table,
                                worker.profiler);
          const FeatureMap& predictions = table.predict(lcsb.graph, worker, Stage::kLcsb)[0];
          for (int i = 0; i < count; ++i)
            refined.data[low_confidence_indices[batch_start + i]] = predictions.data[i];
        }
      });
  return refined;
}

}  // namespace greenseg
