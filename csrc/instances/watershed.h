// Partitions a connected component into the catchment basins of its height map, and merges the
// shallow ones. A basin seldom contains more than one nucleus, but a nucleus may span several
// basins.
#pragma once

#include "instances/interleaved_maps.h"

namespace greenseg {

// Raw image moments about an origin. They are additive when basins are merged.
struct Moments {
  int64_t mass = 0;
  int64_t y = 0;
  int64_t x = 0;
  int64_t yy = 0;
  int64_t xx = 0;
  int64_t xy = 0;

  // Adds moments whose origin is offset by (dy, dx) from this origin.
  void add_moments(const Moments& other, int64_t dy, int64_t dx) {
    mass += other.mass;
    y += other.y + dy * other.mass;
    x += other.x + dx * other.mass;
    yy += other.yy + 2 * dy * other.y + dy * dy * other.mass;
    xx += other.xx + 2 * dx * other.x + dx * dx * other.mass;
    xy += other.xy + dy * other.x + dx * other.y + dy * dx * other.mass;
  }
};

struct Basin {
  int peak_y = 0;
  int peak_x = 0;
  int peak = 0;
  int area = 0;
  bool is_oversized = false;  // The basin extends too far from its peak to be a nucleus.
  Moments moments;            // The origin is the peak; the weight is the foreground confidence.
  ChannelVector sums{};
  ChannelVector squared_sums{};
  int background_edge_count = 0;  // Counts pixel edges that adjoin the background.
  int border_edge_count = 0;      // Counts pixel edges on the image border.
  ChannelVector inner_edge_sums{};
  ChannelVector outer_edge_sums{};
  std::vector<int> contacts;
};

// The shared boundary of two adjacent basins.
struct Contact {
  int a, b;  // These are basin indices.
  int length = 0;
  int saddle = 0;
  ChannelVector sums{};  // The sums include the pixels on both sides.
};

struct WatershedSettings {
  int mask_level, min_basin_depth;  // See OutlineSettings.
};

class Watershed {
 public:
  // Fills `basins` and `contacts`, and writes first_id + i to maps.basin_ids for the pixels of
  // basin i.
  void flood_component(InterleavedMaps& maps, int component, int first_id,
                       WatershedSettings settings, Profiler& profiler);

  std::vector<Basin> basins;
  std::vector<Contact> contacts;

 private:
  struct Saddle {
    int a, b, height;
  };
  template <class T>
  struct Span {
    const T *first, *last;
    const T* begin() const { return first; }
    const T* end() const { return last; }
  };
  using Runs = Span<Run>;
  using Pixels = Span<int32_t>;  // The elements are pixel indices of InterleavedMaps.

  Pixels label_by_steepest_ascent(InterleavedMaps& maps, Runs runs);
  void merge_shallow_basins(const InterleavedMaps& maps, Pixels pixels, int min_basin_depth);
  void accumulate_basin_statistics(InterleavedMaps& maps, Runs runs, int first_id, int mask_level);
  Contact& get_or_add_contact(int a, int b);

  // For each initial basin, these hold the pixel index of its peak and the index of its merged
  // basin.
  std::vector<int> peaks_, merged_basin_indices_;
  std::vector<Saddle> saddles_;
  DisjointSets sets_;
  ScratchBuffer<int32_t> pixels_;
  ScratchBuffer<uint8_t> directions_;
};

}  // namespace greenseg
