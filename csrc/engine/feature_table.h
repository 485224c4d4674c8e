// The features of a batch of entries, stored as feature maps so that a graph can score them with
// vector instructions.
#pragma once

#include "base/deterministic_math.h"
#include "engine/runner.h"

namespace greenseg {

class FeatureTable {
 public:
  // Allocates `feature_count` features for each of `entry_count` entries, which must be at least 1.
  void resize(int feature_count, int entry_count) {
    const int width = std::min(entry_count, kBlockWidth);
    const FeatureMap shape{nullptr, width, static_cast<int>(ceil_div(entry_count, width))};
    feature_stride_ = compute_map_stride(shape.size());
    data_ = storage_.reserve(feature_count * feature_stride_);
    maps_.assign(feature_count, shape);
    for (int index = 0; index < feature_count; ++index) {
      maps_[index].data = get_feature(index);
      std::fill(get_feature(index) + entry_count, get_feature(index) + shape.size(), 0);
    }
  }

  int8_t* get_feature(int index) const { return data_ + index * feature_stride_; }

  // Returns the graph's outputs. In each one, entry i is at data[i].
  const std::vector<FeatureMap>& predict(const Graph& graph, Worker& worker, Stage stage) {
    return runner_.run(graph, maps_.data(), worker, {stage, stage});
  }

 private:
  ScratchBuffer<int8_t> storage_;
  int8_t* data_ = nullptr;
  size_t feature_stride_ = 0;
  std::vector<FeatureMap> maps_;
  GraphRunner runner_;
};

// Appends values to one entry's features, and saturates each to int8.
class FeatureWriter {
 public:
  explicit FeatureWriter(int8_t* first_feature, ptrdiff_t feature_stride = 1)
      : next_(first_feature), feature_stride_(feature_stride) {}

  FeatureWriter& operator<<(int value) {
    *next_ = static_cast<int8_t>(std::clamp(value, -128, 127));
    next_ += feature_stride_;
    return *this;
  }

 private:
  int8_t* next_;
  ptrdiff_t feature_stride_;
};

}  // namespace greenseg
