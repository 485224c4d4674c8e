// The feature maps that stages exchange, and the scratch memory that stores them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

namespace greenseg {

// A non-owning int8 image without row padding. Reads beyond an edge replicate the nearest pixel.
struct FeatureMap {
  int8_t* data = nullptr;
  int width = 0;
  int height = 0;

  int8_t* get_row(int y) const { return data + ptrdiff_t{std::clamp(y, 0, height - 1)} * width; }
  size_t size() const { return static_cast<size_t>(width) * height; }
};

constexpr int kZeroLevel = -96;  // the value of no stain or background in a preprocessor's output
constexpr int kLogitScale = 16;  // one unit of log-odds in a forest's output

// Returns uninitialized memory that is aligned to a cache line. Throws std::bad_alloc.
void* allocate_scratch(uint64_t byte_count);

struct ScratchDeleter {
  uint64_t byte_count;
  void operator()(void* memory) const;
};

// Scratch memory that never shrinks. Its contents are lost when it grows.
template <class T>
class ScratchBuffer {
 public:
  T* reserve(uint64_t count) {
    if (count > capacity_) {
      // A buffer that grows once tends to grow again, and untouched pages use no physical memory.
      if (capacity_ > 0) count += std::min<uint64_t>(count, kMaxSpareBytes / sizeof(T));
      capacity_ = 0;
      data_.reset();
      const uint64_t byte_count = count * sizeof(T);
      data_ = {static_cast<T*>(allocate_scratch(byte_count)), ScratchDeleter{byte_count}};
      capacity_ = count;
    }
    return data_.get();
  }

 private:
  static constexpr uint64_t kMaxSpareBytes = 128 << 20;
  std::unique_ptr<T, ScratchDeleter> data_;
  uint64_t capacity_ = 0;
};

// Returns the distance in bytes between maps that are accessed together. It is an odd number of
// cache lines, so that corresponding pixels fall in different cache sets.
inline uint64_t compute_map_stride(uint64_t map_bytes) { return ((map_bytes + 63) / 64 | 1) * 64; }

// Several feature maps of equal size, in storage that is reused between calls.
class FeatureMaps {
 public:
  const FeatureMap* resize(int map_count, int width, int height) {
    maps_.assign(map_count, {nullptr, width, height});
    const uint64_t map_stride = compute_map_stride(maps_[0].size());

    int8_t* storage = storage_.reserve(map_count * map_stride);
    for (int index = 0; index < map_count; ++index)
      maps_[index].data = storage + index * map_stride;
    return maps_.data();
  }

 private:
  ScratchBuffer<int8_t> storage_;
  std::vector<FeatureMap> maps_;
};

// Fills `destination` from the window of `source` whose top-left pixel is (x, y).
inline void copy_window(const FeatureMap& source, int x, int y, const FeatureMap& destination) {
  for (int row = 0; row < destination.height; ++row)
    std::copy_n(source.get_row(y + row) + x, destination.width, destination.get_row(row));
}

inline int8_t clamp_to_int8(int64_t value) {
  return static_cast<int8_t>(std::clamp<int64_t>(value, -128, 127));
}

inline int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
inline int64_t ceil_div(int64_t a, int64_t b) { return -floor_div(-a, b); }

}  // namespace greenseg
