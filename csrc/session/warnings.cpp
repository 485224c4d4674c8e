#include "session/warnings.h"

#include <cmath>

namespace greenseg {
namespace {

constexpr int kSampledRowCount = 64;

}  // namespace

QualityFlags get_calibration_flags(const ImageCalibration& calibration, bool has_objects) {
  QualityFlags flags;
  flags.is_modality_mismatch = calibration.is_modality_mismatch;
  flags.similar_modality = calibration.suspected_modality;
  flags.is_scale_uncertain =
      calibration.is_scale_ambiguous || (calibration.is_scale_from_prior && has_objects);
  return flags;
}

void FocusMeasure::add_tile(const PreprocessedImage& input_maps, const Grid& image_grid, Box box,
                            Profiler& profiler) {
  constexpr int kMinEdgeContrast = 30;
  const FeatureMap& map = input_maps.maps[0];
  // In an upsampled image, the radii follow the source pixels.
  const int narrow_radius =
      static_cast<int>(std::max<int64_t>((kSpacingOne * 3 / 2 - 1) / input_maps.grid.x.spacing, 1));
  const int wide_radius = 3 * narrow_radius;
  Grid grid = input_maps.grid;
  const int left = crop_axis(grid.x, box.x, box.width);
  const int top = crop_axis(grid.y, box.y, box.height);
  const int begin = std::max(left, wide_radius);
  const int end = std::min(left + grid.x.count, map.width - wide_radius);
  const int row_step = 1 + image_grid.y.count / kSampledRowCount;
  FocusMeasure tile;
  profiler.enter_stage(Stage::kNormalize);
  for (int y = 0; y < grid.y.count; ++y) {
    if ((grid.y.first_index + y - image_grid.y.first_index) % row_step != 0) continue;
    const int8_t* row = map.get_row(top + y);
    for (int x = begin; x < end; ++x) {
      const int wide_difference = row[x + wide_radius] - row[x - wide_radius];
      const int narrow_difference = row[x + narrow_radius] - row[x - narrow_radius];
      const bool is_edge = std::abs(wide_difference) >= kMinEdgeContrast;
      tile.narrow_square_sum_ += is_edge ? narrow_difference * narrow_difference : 0;
      tile.wide_square_sum_ += is_edge ? wide_difference * wide_difference : 0;
      tile.edge_count_ += is_edge ? 1 : 0;
    }
    profiler.add_ops(OpCount{11, 4} * grid.x.count);
  }
  *this += tile;
}

FocusMeasure& FocusMeasure::operator+=(const FocusMeasure& other) {
  narrow_square_sum_ += other.narrow_square_sum_;
  wide_square_sum_ += other.wide_square_sum_;
  edge_count_ += other.edge_count_;
  return *this;
}

double FocusMeasure::compute_sharpness() const {
  constexpr int kMinEdgeCount = 200;
  if (edge_count_ < kMinEdgeCount) return NAN;
  return static_cast<double>(narrow_square_sum_) / static_cast<double>(wide_square_sum_);
}

bool is_saturated(const Image& image, int channel, const uint32_t* labels, Profiler& profiler) {
  constexpr int kMinClippedCount = 20;
  profiler.enter_stage(Stage::kMeasure);
  // At any bit depth, clipping makes many pixels equal to the maximum.
  return image.dispatch_sample_type([&](auto type) {
    decltype(type) max_value{};
    int64_t object_pixel_count = 0;
    int64_t clipped_count = 0;
    for (int y = 0; y < image.height; y += 1 + image.height / kSampledRowCount) {
      const auto* row = image.get_samples<decltype(type)>(y, channel);
      const uint32_t* ids = labels + ptrdiff_t{y} * image.width;
      for (int x = 0; x < image.width; ++x) {
        if (ids[x] == 0) continue;
        const auto value = row[x * image.pixel_stride];
        if (object_pixel_count++ == 0 || value > max_value) {
          max_value = value;
          clipped_count = 0;
        }
        clipped_count += value == max_value ? 1 : 0;
      }
      profiler.add_ops(OpCount{2, 5} * image.width);
    }
    return clipped_count >= kMinClippedCount && 4 * clipped_count > object_pixel_count;
  });
}

}  // namespace greenseg
