#include "measure/shape.h"

#include <cmath>
#include <cstdlib>

#include "base/hull.h"

namespace greenseg {
namespace {

// Estimates the perimeter with Crofton's formula, from the intercept counts of lines in four
// directions.
double compute_perimeter(const std::vector<Run>& runs, int64_t area) {
  // These count the overlap with the previous row, shifted by -1, 0 and 1 columns.
  int64_t overlaps[3] = {};
  for_each_adjacent_run_pair(runs, 1, [&](int upper, int lower) {
    for (int shift = -1; shift <= 1; ++shift) {
      overlaps[shift + 1] +=
          std::max(0, std::min(runs[upper].end + shift, runs[lower].end) -
                          std::max(runs[upper].begin + shift, runs[lower].begin));
    }
  });
  const double axial_intercepts = static_cast<double>(runs.size() + area - overlaps[1]);
  const double diagonal_intercepts = static_cast<double>(2 * area - overlaps[0] - overlaps[2]);
  return (axial_intercepts + diagonal_intercepts / std::sqrt(2.0)) * 3.141592653589793 / 4;
}

class ShapeMeasurement : public Measurement {
 public:
  std::vector<Column> get_columns(const MeasurementContext&) const override {
    return {{"x", Unit::kXPx},
            {"y", Unit::kYPx},
            {"area", Unit::kAreaPx},
            {"perimeter", Unit::kLengthPx},
            {"major_axis", Unit::kLengthPx},
            {"minor_axis", Unit::kLengthPx},
            {"solidity"}};
  }
  double* measure_object(const MeasuredObject& object, const MeasurementContext& context,
                         double* row, Profiler& profiler) const override;
};

double* ShapeMeasurement::measure_object(const MeasuredObject& object,
                                         const MeasurementContext& context, double* row,
                                         Profiler& profiler) const {
  const Image& image = context.image;
  const RleMask& runs = object.mask;
  const Run origin = runs.front();
  int64_t area = 0;
  // The suffixes _2 and _12 are scale factors that keep the moments integral.
  int64_t sum_y = 0;
  int64_t sum_x_2 = 0;
  int64_t sum_yy = 0;
  int64_t sum_xx_12 = 0;
  int64_t sum_xy_2 = 0;
  for (const Run& run : runs) {
    const int64_t length = run.end - run.begin;
    const int64_t dy = run.y - origin.y;
    const int64_t center_x_2 = run.begin + run.end - 1 - 2 * origin.begin;
    area += length;
    sum_y += length * dy;
    sum_yy += length * dy * dy;
    sum_x_2 += length * center_x_2;
    sum_xy_2 += length * dy * center_x_2;
    sum_xx_12 += length * (3 * center_x_2 * center_x_2 + length * length - 1);
  }
  const double pixel_count = static_cast<double>(area);
  const double mean_y = sum_y / pixel_count;
  const double mean_x = sum_x_2 / (2 * pixel_count);
  const double variance_y = sum_yy / pixel_count - mean_y * mean_y;
  const double variance_x = sum_xx_12 / (12 * pixel_count) - mean_x * mean_x;
  const double covariance = sum_xy_2 / (2 * pixel_count) - mean_x * mean_y;
  const double eigenvalue_offset = std::sqrt(
      (variance_x - variance_y) * (variance_x - variance_y) / 4 + covariance * covariance);
  for (const double value :
       {image.origin_x + origin.begin + 0.5 + mean_x, image.origin_y + origin.y + 0.5 + mean_y,
        pixel_count, compute_perimeter(runs, area),
        4 * std::sqrt((variance_x + variance_y) / 2 + eigenvalue_offset),
        4 * std::sqrt(std::max((variance_x + variance_y) / 2 - eigenvalue_offset, 0.0)),
        pixel_count / static_cast<double>(count_hull_pixels(runs))}) {
    *row++ = value;
  }
  profiler.add_ops(OpCount{90, 80} * runs.size());
  profiler.add_ops({0, 72, 70});
  return row;
}

}  // namespace

std::unique_ptr<Measurement> make_shape_measurement(ParamDict&, const Preprocessor&) {
  return std::make_unique<ShapeMeasurement>();
}

}  // namespace greenseg
