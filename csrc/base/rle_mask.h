// Run-length encoded masks, and the set and morphology operations on them.
#pragma once

#include "base/disjoint_sets.h"
#include "base/image.h"

namespace greenseg {

using RleMask = std::vector<Run>;  // The runs are in raster order.

struct Point {
  int64_t y, x;
};

int compute_area(const RleMask& mask);
Box compute_bounds(const RleMask& mask);

inline RleMask translate_mask(RleMask mask, int dx, int dy) {
  for (Run& run : mask) run = {run.y + dy, run.begin + dx, run.end + dx};
  return mask;
}

// Returns the pixels of `box` for which predicate(y, x) is true.
template <class Predicate>
RleMask make_mask(Box box, Predicate predicate) {
  RleMask mask;
  for (int y = box.y; y < box.y + box.height; ++y) {
    for (int x = box.x, end = box.x + box.width; x < end; ++x) {
      const int begin = x;
      while (x < end && predicate(y, x)) ++x;
      if (x > begin) mask.push_back({y, begin, x});
    }
  }
  return mask;
}

template <class Visitor>
void for_each_pixel(const RleMask& mask, Visitor visit) {
  for (const Run& run : mask) {
    for (int x = run.begin; x < run.end; ++x) visit(run.y, x);
  }
}

// Returns the pixels of `mask` for which predicate(y, x) is true.
template <class Predicate>
RleMask filter_mask(const RleMask& mask, Predicate predicate) {
  RleMask subset;
  for_each_pixel(mask, [&](int y, int x) {
    if (!predicate(y, x)) return;
    if (subset.empty() || subset.back().y != y || subset.back().end != x)
      subset.push_back({y, x, x});
    ++subset.back().end;
  });
  return subset;
}

// Returns the 4-connected components of at least `min_area_px` pixels, in raster order of their
// first pixels.
std::vector<RleMask> find_components(const RleMask& mask, int min_area_px);

// Returns one connected component with its holes of up to `max_hole_area_px` pixels filled.
RleMask fill_holes(const RleMask& component, int max_hole_area_px = INT32_MAX);

// The runs of `a` and `b` may be in any order, and may overlap.
RleMask unite_masks(const RleMask& a, const RleMask& b);

RleMask subtract_mask(const RleMask& mask, const RleMask& removed);

// Writes a label image of the size of `box`: i + 1 in masks[i], and 0 elsewhere. `box` must contain
// all masks.
void rasterize_masks(const std::vector<RleMask>& masks, Box box, uint32_t* labels);

bool contains_pixel(const RleMask& mask, int y, int x);

// A zero-initialized int32 image that covers a box, with one pixel of padding on each side.
class PaddedImage {
 public:
  explicit PaddedImage(Box box)
      : box(box), stride(box.width + 2), values(static_cast<size_t>(stride) * (box.height + 2)) {}
  int32_t& at(int y, int x) { return values[(y - box.y + 1) * stride + x - box.x + 1]; }
  void fill(const RleMask& mask, int32_t value) {
    for (const Run& run : mask) std::fill_n(&at(run.y, run.begin), run.end - run.begin, value);
  }

  const Box box;
  const int stride;
  std::vector<int32_t> values;
};

// A component with a larger bounding box is never split, which bounds the time spent on splitting.
constexpr int64_t kMaxSplitBoxAreaPx = 1 << 20;
bool can_be_split(const RleMask& component);

// Assigns each pixel of `component` to the seed that reaches it first in a breadth-first search.
// The seeds must lie within `component`.
std::vector<RleMask> grow_seeds(const std::vector<RleMask>& seeds, const RleMask& component);

// Returns each pixel's 5-7 chamfer distance to the nearest pixel outside `mask`, in 1/5 pixel.
PaddedImage compute_distance_transform(const RleMask& mask, Box box);

}  // namespace greenseg
