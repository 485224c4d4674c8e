// Summary statistics of an image or a region. The statistics of a slide's tiles sum to those of the
// slide.
#pragma once

#include <map>
#include <optional>

#include "base/rle_mask.h"
#include "measure/table.h"

namespace greenseg {

struct RegionStatistics {
  int64_t object_count = 0;
  std::optional<int64_t> tissue_area_px;  // It is set for bright-field images only.
  std::vector<int64_t> class_counts;      // These are counts per class; empty unless requested.
  std::vector<int64_t>
      grade_counts;  // These are counts of negative, 1+, ...; empty without a rule.
  std::map<int64_t, int64_t> area_histogram;  // It maps each area to its object count.

  RegionStatistics& operator+=(const RegionStatistics& other);

  // These return NaN if the value is unknown or undefined. `pixel_size_um` may be NaN.
  double compute_median_area_px() const;
  double compute_tissue_area_mm2(double pixel_size_um) const;
  double compute_density_per_mm2(int64_t item_count, double pixel_size_um) const;
  double compute_positive_percent() const;
  double compute_h_score() const;
};

// Adds the objects whose centroids lie in `mask` to `statistics`, and returns their row indices.
std::vector<int> accumulate_region_statistics(const RleMask& mask, const MeasurementTable& table,
                                              RegionStatistics& statistics);

}  // namespace greenseg
