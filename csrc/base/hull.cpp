#include "base/hull.h"

namespace greenseg {
namespace {

// Computes one monotone chain of the hull, from top to bottom: the right one if `side` is 1, and
// the left one if it is -1. The left chain's columns are negated, so both are convex toward +x.
void compute_hull_chain(const RleMask& component, int side, std::vector<Point>& chain) {
  chain.clear();
  for (const Run& run : component) {
    const Point point{run.y, side > 0 ? run.end - 1 : -run.begin};
    if (!chain.empty() && chain.back().y == point.y) {
      if (chain.back().x >= point.x) continue;
      chain.pop_back();
    }
    for (; chain.size() >= 2; chain.pop_back()) {
      const Point a = chain[chain.size() - 2];
      const Point b = chain.back();
      if ((b.x - a.x) * (point.y - a.y) > (point.x - a.x) * (b.y - a.y)) break;
    }
    chain.push_back(point);
  }
}

}  // namespace

int64_t count_hull_pixels(const RleMask& component) {
  std::vector<Point> chain;
  chain.reserve(component.size());
  int64_t pixel_count = component.back().y - component.front().y + 1;
  for (const int side : {1, -1}) {
    compute_hull_chain(component, side, chain);
    pixel_count += chain.back().x;
    for (size_t i = 0; i + 1 < chain.size(); ++i) {
      const int64_t dy = chain[i + 1].y - chain[i].y;
      const int64_t dx = chain[i + 1].x - chain[i].x;
      // This is the closed form of the sum of floor(x) over the edge's rows.
      pixel_count += chain[i].x * dy + ((dx - 1) * (dy - 1) + std::gcd(dx, dy) - 1) / 2;
    }
  }
  return pixel_count;
}

}  // namespace greenseg
