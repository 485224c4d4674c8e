// The pixel graph's output maps, interleaved for per-nucleus access, and the connected components
// of the foreground mask.
#pragma once

#include <cstring>

#include "base/disjoint_sets.h"
#include "base/thread_pool.h"

namespace greenseg {

constexpr int kChannelCount = 4;
constexpr int kForegroundChannel = 0;  // Channel 0 is the foreground and channel 1 the height.
constexpr int kByteZero = 128;         // Each signed byte is stored with this offset added.

constexpr int kHeightLanes = 16;  // Reads may extend this far past the last height.

typedef uint32_t ChannelVector __attribute__((vector_size(4 * kChannelCount)));

// The per-pixel arrays have one pixel of padding and share the same indexing.
class InterleavedMaps {
 public:
  void interleave_maps(const FeatureMap* maps, int mask_level, ThreadPool& thread_pool);

  int width = 0;
  int height = 0;
  int stride = 0;
  int get_pixel_index(int y, int x) const { return (y + 1) * stride + x + 1; }

  uint32_t* pixels = nullptr;    // Each channel has one byte; the padding replicates the edge.
  uint8_t* heights = nullptr;    // The height is 0 outside the mask.
  int32_t* basin_ids = nullptr;  // The watershed sets these basin ids, inside the mask only.

  // A component is an 8-connected part of the mask. Components are in raster order of their first
  // pixel. Component i has the runs [component_starts[i], component_starts[i + 1]), in raster
  // order.
  std::vector<Run> runs;
  std::vector<int> component_starts;

  ChannelVector get_channels(int pixel_index) const {
    const uint32_t pixel = pixels[pixel_index];
    return ChannelVector{pixel & 0xffff, pixel & 0xffff, pixel >> 16, pixel >> 16} >>
               ChannelVector{0, 8, 0, 8} &
           0xff;
  }
  int get_foreground(int pixel_index) const {
    return static_cast<int>(pixels[pixel_index] & 0xff) - kByteZero;
  }

 private:
  ScratchBuffer<uint32_t> pixels_;
  ScratchBuffer<uint8_t> heights_;
  ScratchBuffer<int32_t> basin_ids_;
};

}  // namespace greenseg
