#include "instances/mask/concavity_split.h"

#include <cmath>

#include "base/contours.h"
#include "base/hull.h"

namespace greenseg {
namespace {

// Positions along a contour are in pixel edges; all other lengths are in pixels.
// Depth is measured from the chord between the points this far along the contour on either side.
constexpr int kChordEdges = 14;
// A concavity is the deepest point within this distance along the contour.
constexpr int kPeakEdges = 4;
constexpr double kMinConcavityDepthPx = 1;
// This is added to the summed depths, so that a short cut needs only one concavity.
constexpr double kDepthOffsetPx = 3;
constexpr int kMaxCutLengthPx = 40;
constexpr int kMinArcEdges = 24;
constexpr int kSameConcavityDistancePx = 4;

struct Corner {
  int y, x;
  int contour_index;
  int edge_index;             // This is the position along the contour.
  int edge_count;             // This is the length of the contour.
  double inward_y, inward_x;  // The inward normal has unit length.
  double depth;               // Depth is measured from the chord, which is the local convex hull.
  bool is_concavity;
};

struct Cut {
  const Corner *from, *to;
  double score;
};

void append_contour_corners(const Contours& contours, int contour_index,
                            std::vector<Corner>& corners) {
  const size_t first_index = corners.size();
  for (uint32_t i = contours.starts[contour_index],
                previous = contours.starts[contour_index + 1] - 1;
       i < contours.starts[contour_index + 1]; previous = i++) {
    const int to_x = contours.vertices[2 * i];
    const int to_y = contours.vertices[2 * i + 1];
    for (int x = contours.vertices[2 * previous], y = contours.vertices[2 * previous + 1];
         x != to_x || y != to_y;) {
      corners.push_back(
          {y, x, contour_index, static_cast<int>(corners.size() - first_index), 0, 0, 0, 0, false});
      x += (to_x > x) - (to_x < x);
      y += (to_y > y) - (to_y < y);
    }
  }
  const int edge_count = static_cast<int>(corners.size() - first_index);
  const int span = std::min(kChordEdges, edge_count / 4);
  const auto get_corner = [&](int edge_index) -> Corner& {
    return corners[first_index + (edge_index + edge_count) % edge_count];
  };
  for (int edge_index = 0; edge_index < edge_count; ++edge_index) {
    Corner& corner = get_corner(edge_index);
    const Corner& chord_start = get_corner(edge_index - span);
    const Corner& chord_end = get_corner(edge_index + span);
    const double dy = chord_end.y - chord_start.y;
    const double dx = chord_end.x - chord_start.x;
    const double length = std::sqrt(dy * dy + dx * dx) + 1e-9;
    corner.edge_count = edge_count;
    corner.inward_y = dx / length;
    corner.inward_x = -dy / length;
    corner.depth =
        (corner.y - chord_start.y) * corner.inward_y + (corner.x - chord_start.x) * corner.inward_x;
  }
  for (int edge_index = 0; edge_index < edge_count; ++edge_index) {
    bool is_deepest = get_corner(edge_index).depth >= kMinConcavityDepthPx;
    for (int k = -kPeakEdges; k <= kPeakEdges && is_deepest; ++k)
      is_deepest = get_corner(edge_index + k).depth <= get_corner(edge_index).depth;
    get_corner(edge_index).is_concavity = is_deepest;
  }
}

// Returns the highest-scoring cut that starts at `from`. `corners` must be sorted by row.
Cut find_best_cut(const Corner& from, const std::vector<Corner>& corners) {
  Cut best{&from, nullptr, 0};
  auto to = std::partition_point(corners.begin(), corners.end(),
                                 [&](auto& corner) { return corner.y < from.y - kMaxCutLengthPx; });
  for (; to != corners.end() && to->y <= from.y + kMaxCutLengthPx; ++to) {
    const int dy = to->y - from.y;
    const int dx = to->x - from.x;
    if (std::abs(dx) > kMaxCutLengthPx || dy * from.inward_y + dx * from.inward_x <= 0) continue;
    const double length = std::sqrt(dy * dy + dx * dx);
    const double score = (from.depth + to->depth + kDepthOffsetPx) / length;
    const int edge_distance = std::abs(to->edge_index - from.edge_index);
    const int arc_length = std::min(edge_distance, from.edge_count - edge_distance);
    const bool are_facing = dy * from.inward_y + dx * from.inward_x > 0.5 * length &&
                            dy * to->inward_y + dx * to->inward_x < -0.3 * length;
    if (score > best.score && are_facing &&
        (to->contour_index != from.contour_index ||
         arc_length > std::max<double>(kMinArcEdges, 2.1 * length)))
      best = {&from, &*to, score};
  }
  return best;
}

bool cuts_conflict(const Cut& a, const Cut& b) {
  const auto are_near = [](const Corner* p, const Corner* q) {
    return std::abs(p->y - q->y) + std::abs(p->x - q->x) <= kSameConcavityDistancePx;
  };
  const auto straddles_line = [](const Cut& line, const Cut& other) {
    const auto compute_side = [&](const Corner* p) {
      return int64_t{p->y - line.from->y} * (line.to->x - line.from->x) -
             int64_t{p->x - line.from->x} * (line.to->y - line.from->y);
    };
    return compute_side(other.from) * compute_side(other.to) < 0;
  };
  return are_near(a.from, b.from) || are_near(a.from, b.to) ||
         (straddles_line(a, b) && straddles_line(b, a));
}

// Clears the pixels on both sides of the cut, which follows pixel edges.
void erase_cut(const Cut& cut, PaddedImage& mask) {
  const int dy = cut.to->y - cut.from->y;
  const int dx = cut.to->x - cut.from->x;
  const int step_count = std::max(std::abs(dy), std::abs(dx));
  for (int step = 0; step <= step_count; ++step) {
    const ptrdiff_t y = cut.from->y + dy * step / step_count;
    const ptrdiff_t x = cut.from->x + dx * step / step_count;
    for (const ptrdiff_t row : {y - 1, y})
      std::fill_n(&mask.values[row * mask.stride + x - 1], 2, 0);
  }
}

}  // namespace

void split_at_concavities(RleMask component, const SplitSettings& settings,
                          std::vector<RleMask>& parts, Profiler& profiler) {
  const int64_t area = compute_area(component);
  profiler.add_ops(OpCount{40, 40} * component.size());
  if (area < 2 * settings.min_area ||
      100 * area >= settings.max_solidity_percent * count_hull_pixels(component) ||
      !can_be_split(component)) {
    return parts.push_back(std::move(component));
  }
  PaddedImage mask(compute_bounds(component));
  mask.fill(component, 1);
  const Contours contours = trace_contours(reinterpret_cast<const uint32_t*>(mask.values.data()),
                                           mask.stride, mask.box.height + 2);
  std::vector<Corner> corners;
  for (size_t contour_index = 0; contour_index < contours.ids.size(); ++contour_index)
    append_contour_corners(contours, static_cast<int>(contour_index), corners);
  std::stable_sort(corners.begin(), corners.end(), [](auto& a, auto& b) { return a.y < b.y; });

  std::vector<Cut> proposed_cuts, accepted_cuts;
  for (const Corner& corner : corners) {
    if (corner.is_concavity) proposed_cuts.push_back(find_best_cut(corner, corners));
  }
  std::stable_sort(proposed_cuts.begin(), proposed_cuts.end(),
                   [](auto& a, auto& b) { return a.score > b.score; });
  for (const Cut& cut : proposed_cuts) {
    if (100 * cut.score < settings.min_depth_to_length_percent) break;
    if (std::any_of(accepted_cuts.begin(), accepted_cuts.end(),
                    [&](const Cut& other) { return cuts_conflict(cut, other); }))
      continue;
    accepted_cuts.push_back(cut);
    erase_cut(cut, mask);
  }
  profiler.add_ops(OpCount{60, 200, 20} * corners.size());
  profiler.add_ops(OpCount{4, 40, 10} *
                   (proposed_cuts.size() * std::min<size_t>(corners.size(), 400)));
  const std::vector<RleMask> seeds =
      find_components(filter_mask(component, [&](int y, int x) { return mask.at(y, x); }),
                      settings.min_area * 3 / 4);
  if (seeds.size() < 2) return parts.push_back(std::move(component));
  for (RleMask& part : grow_seeds(seeds, component)) parts.push_back(std::move(part));
  profiler.add_ops(OpCount{30, 40} * area);
}

}  // namespace greenseg
