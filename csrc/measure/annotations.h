// User-drawn regions of interest, for which objects and tissue area are counted.
#pragma once

#include <optional>

#include "base/rle_mask.h"

namespace greenseg {

// A polygon, which contains the pixels inside an odd number of its contours. Contour i has the
// corners [starts[i], starts[i + 1]).
struct Annotation {
  std::vector<uint32_t> starts{0};
  std::vector<double> corners;  // The coordinates are (x, y) pairs.
  // An exclusion is subtracted from all other annotations and has no statistics.
  bool is_exclusion = false;
};

// An immutable set of annotations. If it has only exclusions, the rest of the image is included.
class Annotations {
 public:
  Annotations() = default;
  // Throws std::invalid_argument if a contour is invalid.
  explicit Annotations(std::vector<Annotation> annotations);

  bool empty() const { return annotations_.empty(); }
  size_t get_region_count() const { return region_indices_.size(); }

  // Returns masks clipped to `box`: first all included pixels, then the pixels of each region.
  std::vector<RleMask> rasterize_regions(Box box) const;

  // Returns the region indices in order of ascending bounding-box area. An object is assigned to
  // the first region that contains it.
  const std::vector<int>& get_area_order() const { return area_order_; }

 private:
  struct BoundedAnnotation {
    Annotation annotation;
    Box bounds;

    RleMask rasterize(Box box) const;
  };
  std::vector<BoundedAnnotation> annotations_;
  std::vector<int> region_indices_, area_order_;
};

}  // namespace greenseg
