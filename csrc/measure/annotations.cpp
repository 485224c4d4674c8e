#include "measure/annotations.h"

#include <cmath>
#include <stdexcept>

#include "base/contours.h"
#include "base/number_formatting.h"

namespace greenseg {
namespace {

constexpr double kMaxCoordinate = 1e9;

void validate_annotation(const Annotation& annotation) {
  const auto& [starts, corners, excludes] = annotation;
  if (starts.size() < 2) throw std::invalid_argument("a region has 0 rings, expected at least 1");
  if (starts[0] != 0 || 2 * size_t{starts.back()} != corners.size()) {
    throw std::invalid_argument("a region's ring starts run from " + std::to_string(starts[0]) +
                                " to " + std::to_string(starts.back()) +
                                ", expected 0 to half its coordinate count of " +
                                std::to_string(corners.size()));
  }
  for (size_t i = 0; i + 1 < starts.size(); ++i) {
    const int64_t corner_count = int64_t{starts[i + 1]} - starts[i];
    if (corner_count < 3) {
      throw std::invalid_argument("ring " + std::to_string(i) + " of a region has " +
                                  std::to_string(corner_count) + " corners, expected at least 3");
    }
  }
  for (const double coordinate : corners) {
    if (!(std::abs(coordinate) < kMaxCoordinate)) {
      throw std::invalid_argument("a region has the coordinate " + format_number(coordinate) +
                                  ", expected a finite value of magnitude below " +
                                  format_number(kMaxCoordinate));
    }
  }
}

Box compute_corner_bounds(const std::vector<double>& corners) {
  double minima[2] = {kMaxCoordinate, kMaxCoordinate};
  double maxima[2] = {-kMaxCoordinate, -kMaxCoordinate};
  for (size_t i = 0; i < corners.size(); ++i) {
    minima[i % 2] = std::min(minima[i % 2], corners[i]);
    maxima[i % 2] = std::max(maxima[i % 2], corners[i]);
  }
  const int x = static_cast<int>(std::floor(minima[0]));
  const int y = static_cast<int>(std::floor(minima[1]));
  return {x, y, static_cast<int>(std::ceil(maxima[0])) - x,
          static_cast<int>(std::ceil(maxima[1])) - y};
}

}  // namespace

Annotations::Annotations(std::vector<Annotation> annotations) {
  for (Annotation& annotation : annotations) {
    validate_annotation(annotation);
    if (!annotation.is_exclusion) region_indices_.push_back(static_cast<int>(annotations_.size()));
    const Box bounds = compute_corner_bounds(annotation.corners);
    annotations_.push_back({std::move(annotation), bounds});
  }
  const auto get_box_area = [&](int region) {
    const Box& box = annotations_[region_indices_[region]].bounds;
    return int64_t{box.width} * box.height;
  };
  area_order_.resize(region_indices_.size());
  std::iota(area_order_.begin(), area_order_.end(), 0);
  std::stable_sort(area_order_.begin(), area_order_.end(),
                   [&](int a, int b) { return get_box_area(a) < get_box_area(b); });
}

RleMask Annotations::BoundedAnnotation::rasterize(Box box) const {
  if (intersect_boxes(box, bounds).empty()) return {};
  return rasterize_contours(annotation.starts.data(), annotation.starts.size() - 1,
                            annotation.corners.data(), box);
}

std::vector<RleMask> Annotations::rasterize_regions(Box box) const {
  RleMask excluded, included;
  const auto append_runs = [](RleMask& destination, const RleMask& source) {
    destination.insert(destination.end(), source.begin(), source.end());
  };
  for (const BoundedAnnotation& entry : annotations_) {
    if (entry.annotation.is_exclusion) append_runs(excluded, entry.rasterize(box));
  }
  excluded = unite_masks(excluded, {});
  std::vector<RleMask> masks(1);
  for (const int region : region_indices_) {
    masks.push_back(subtract_mask(annotations_[region].rasterize(box), excluded));
    append_runs(included, masks.back());
  }
  for (int y = box.y; region_indices_.empty() && !box.empty() && y < box.y + box.height; ++y)
    included.push_back({y, box.x, box.x + box.width});
  masks[0] =
      region_indices_.empty() ? subtract_mask(included, excluded) : unite_masks(included, {});
  return masks;
}

}  // namespace greenseg
