#include "measure/region_statistics.h"

#include <cmath>

namespace greenseg {

RegionStatistics& RegionStatistics::operator+=(const RegionStatistics& other) {
  const auto add_counts = [](std::vector<int64_t>& sums, const std::vector<int64_t>& counts) {
    sums.resize(std::max(sums.size(), counts.size()));
    for (size_t i = 0; i < counts.size(); ++i) sums[i] += counts[i];
  };
  object_count += other.object_count;
  if (other.tissue_area_px) tissue_area_px = tissue_area_px.value_or(0) + *other.tissue_area_px;
  add_counts(class_counts, other.class_counts);
  add_counts(grade_counts, other.grade_counts);
  for (const auto& [area, frequency] : other.area_histogram) area_histogram[area] += frequency;
  return *this;
}

double RegionStatistics::compute_median_area_px() const {
  int64_t cumulative_count = 0;
  int64_t lower_median = 0;
  for (const auto& [area, frequency] : area_histogram) {
    if (cumulative_count <= (object_count - 1) / 2) lower_median = area;
    if ((cumulative_count += frequency) > object_count / 2) return (lower_median + area) / 2.0;
  }
  return NAN;
}

double RegionStatistics::compute_tissue_area_mm2(double pixel_size_um) const {
  return tissue_area_px ? *tissue_area_px * (pixel_size_um * pixel_size_um / 1e6) : NAN;
}

double RegionStatistics::compute_density_per_mm2(int64_t item_count, double pixel_size_um) const {
  return tissue_area_px > 0 ? item_count / compute_tissue_area_mm2(pixel_size_um) : NAN;
}

double RegionStatistics::compute_positive_percent() const {
  return grade_counts.empty() || object_count == 0
             ? NAN
             : 100.0 * (object_count - grade_counts[0]) / object_count;
}

double RegionStatistics::compute_h_score() const {
  if (grade_counts.size() != 4 || object_count == 0) return NAN;
  return 100.0 * (grade_counts[1] + 2 * grade_counts[2] + 3 * grade_counts[3]) / object_count;
}

std::vector<int> accumulate_region_statistics(const RleMask& mask, const MeasurementTable& table,
                                              RegionStatistics& statistics) {
  std::vector<int> row_indices;
  if (mask.empty()) return row_indices;
  const int class_column = table.find_column("class");
  const int grade_column = table.find_column("positive");
  for (size_t index = 0; index < table.get_row_count(); ++index) {
    const double* row = table.get_row(index);
    if (!contains_pixel(mask, static_cast<int>(row[kY]), static_cast<int>(row[kX]))) continue;
    row_indices.push_back(static_cast<int>(index));
    ++statistics.object_count;
    ++statistics.area_histogram[static_cast<int64_t>(row[kAreaPx])];
    if (class_column >= 0) ++statistics.class_counts[static_cast<size_t>(row[class_column])];
    if (grade_column >= 0) ++statistics.grade_counts[static_cast<size_t>(row[grade_column])];
  }
  return row_indices;
}

}  // namespace greenseg
