#include "measure/classification/appearance.h"

#include "measure/table.h"

namespace greenseg {
namespace {

constexpr int kDirectionCount = 16;
// These are the cosines of the directions. The sines are the same values, delayed by 90 degrees.
constexpr double kCosines[kDirectionCount] = {1,       0.9239,  0.7071, 0.3827,  0,       -0.3827,
                                              -0.7071, -0.9239, -1,     -0.9239, -0.7071, -0.3827,
                                              0,       0.3827,  0.7071, 0.9239};
// A sampling ellipse. Its semi-axes are the nucleus's times `scale`, plus `offset_px` working
// pixels.
struct SamplingRing {
  double scale, offset_px;
};
constexpr SamplingRing kRings[] = {{0.4, 0}, {0.8, 0}, {1, 1.5}, {1, 3.5},
                                   {1, 6},   {1, 10},  {1, 16}};
constexpr int kContextRadii[] = {2, 4, 8, 16};  // The unit is blocks.
// This limit, in working pixels, bounds the receptive field.
constexpr double kMaxSemiAxisPx = 24;

int divide_by_count(int64_t sum, int64_t count) {
  return static_cast<int>(sum / std::max<int64_t>(count, 1));
}
int encode_log_ratio(double value, double reference) {
  return 2 * compute_log2_x16(round_to_int(256 * value / reference)) - 384;
}

// The coordinate frame of a nucleus's ellipse.
struct EllipseFrame {
  double y, x;      // The unit is feature-map pixels, whose centers are at half-integers.
  double cos, sin;  // This is the direction of the major axis.
  double semi_major, semi_minor;

  std::pair<int, int> to_pixel(double major_offset, double minor_offset) const {
    return {static_cast<int>(std::floor(y + major_offset * sin + minor_offset * cos)),
            static_cast<int>(std::floor(x + major_offset * cos - minor_offset * sin))};
  }
};

// Returns the cosine and sine of twice the major axis's angle.
std::pair<double, double> compute_double_angle_axis(const RleMask& runs) {
  int64_t area = 0;
  int64_t sum_x = 0;
  int64_t sum_y = 0;
  int64_t sum_xx = 0;
  int64_t sum_yy = 0;
  int64_t sum_xy = 0;
  for (const Run& run : runs) {
    const int64_t length = run.end - run.begin;
    const int64_t dy = 2 * (run.y - runs[0].y);
    const int64_t center_x_2 = run.begin + run.end - 1 - 2 * runs[0].begin;
    area += length;
    sum_x += length * center_x_2;
    sum_y += length * dy;
    sum_yy += length * dy * dy;
    sum_xy += length * dy * center_x_2;
    sum_xx += length * (3 * center_x_2 * center_x_2 + length * length - 1) / 3;
  }
  const double count = area;
  const double mean_x = sum_x / count;
  const double mean_y = sum_y / count;
  const double cos = (sum_xx - sum_yy) / count - mean_x * mean_x + mean_y * mean_y + 1e-6;
  const double sin = 2 * (sum_xy / count - mean_x * mean_y);
  const double length = std::sqrt(cos * cos + sin * sin);
  return {cos / length, sin / length};
}

// Returns the source pixel under the center of working pixel `index`, relative to `origin`.
int to_source_pixel(const GridAxis& axis, int origin, int index) {
  return static_cast<int>((2 * (axis.first_index + index) + 1) * axis.spacing >> 17) - origin;
}

struct MapStatistics {
  int count = 0;
  int sum = 0;
  int min_value = 127;
  int max_value = -128;
  int gradient_sum = 0;
  int laplacian_sum = 0;
  int64_t squared_sum = 0;
  int64_t cubed_sum = 0;

  void add_pixel(const FeatureMap& map, int y, int x) {
    const int8_t* row = map.get_row(y);
    const int value = row[x];
    const int left = row[std::max(x - 1, 0)];
    const int right = row[std::min(x + 1, map.width - 1)];
    const int above = map.get_row(y - 1)[x];
    const int below = map.get_row(y + 1)[x];
    ++count;
    sum += value;
    squared_sum += value * value;
    cubed_sum += value * value * value;
    min_value = std::min(min_value, value);
    max_value = std::max(max_value, value);
    gradient_sum += std::abs(right - left) + std::abs(below - above);
    laplacian_sum += std::abs(4 * value - left - right - above - below);
  }
  int compute_mean() const { return divide_by_count(sum, count); }
  double compute_standard_deviation() const {
    return std::sqrt(static_cast<double>(squared_sum * count - int64_t{sum} * sum)) / count;
  }
  double compute_skewness() const {
    const double pixel_count = count;
    const double mean_value = sum / pixel_count;
    const double regularized_deviation = compute_standard_deviation() + 1;
    return (cubed_sum / pixel_count - 3 * mean_value * (squared_sum / pixel_count) +
            2 * mean_value * mean_value * mean_value) /
           (regularized_deviation * regularized_deviation * regularized_deviation);
  }
};

std::array<MapStatistics, ClassFeatureMaps::kMapCount> compute_interior_statistics(
    const AppearanceInputs& inputs, const RleMask& runs, const EllipseFrame& frame) {
  const auto& [maps, grid] = inputs.feature_maps;
  std::array<MapStatistics, ClassFeatureMaps::kMapCount> statistics;
  const auto add_pixel_to_all_maps = [&, maps = maps](int y, int x) {
    for (int map_index = 0; map_index < ClassFeatureMaps::kMapCount; ++map_index)
      statistics[map_index].add_pixel(maps[map_index], y, x);
  };
  // Returns the first working pixel whose center is at or after the leading edge of pixel `source`.
  const auto find_first_working_pixel = [](const GridAxis& axis, int64_t source) {
    const int64_t index = ceil_div(2 * source * kSpacingOne - axis.spacing, 2 * axis.spacing);
    return static_cast<int>(std::clamp<int64_t>(index - axis.first_index, 0, axis.count));
  };
  const int left = inputs.image.origin_x;
  const int top = inputs.image.origin_y;
  for (const Run& run : runs) {
    for (int y = find_first_working_pixel(grid.y, top + run.y),
             end_y = find_first_working_pixel(grid.y, top + run.y + 1);
         y < end_y; ++y) {
      for (int x = find_first_working_pixel(grid.x, left + run.begin),
               end_x = find_first_working_pixel(grid.x, left + run.end);
           x < end_x; ++x)
        add_pixel_to_all_maps(y, x);
    }
  }
  const auto [y, x] = frame.to_pixel(0, 0);
  if (statistics[0].count == 0) add_pixel_to_all_maps(y, std::clamp(x, 0, maps->width - 1));
  return statistics;
}

// Writes the features of each ring, made invariant to the ellipse's symmetries. Returns the means
// of the first two maps just outside the nucleus.
std::array<int, 2> write_patch_features(
    const AppearanceInputs& inputs, const EllipseFrame& frame,
    const std::array<MapStatistics, ClassFeatureMaps::kMapCount>& interior, FeatureWriter& writer) {
  const Image& image = inputs.image;
  std::array<int, 2> outer_means{};
  for (const SamplingRing& ring : kRings) {
    int values[4][kDirectionCount];
    for (int direction = 0; direction < kDirectionCount; ++direction) {
      const auto [y, x] =
          frame.to_pixel((frame.semi_major * ring.scale + ring.offset_px) * kCosines[direction],
                         (frame.semi_minor * ring.scale + ring.offset_px) *
                             kCosines[(direction + 12) % kDirectionCount]);
      for (int map_index = 0; map_index < 3; ++map_index) {
        const FeatureMap& map = inputs.feature_maps.maps[map_index];
        values[map_index][direction] = map.get_row(y)[std::clamp(x, 0, map.width - 1)];
      }
      const int row = to_source_pixel(inputs.feature_maps.grid.y, image.origin_y, y);
      const int column = to_source_pixel(inputs.feature_maps.grid.x, image.origin_x, x);
      const bool is_inside_image =
          row >= 0 && row < image.height && column >= 0 && column < image.width;
      values[3][direction] =
          is_inside_image && inputs.labels[ptrdiff_t{row} * image.width + column] ? 100 : 0;
    }
    for (int map_index = 0; map_index < (ring.offset_px > 0 ? 4 : 3); ++map_index) {
      const int* samples = values[map_index];
      const auto sum_arc = [&](int middle) {
        return samples[(middle + kDirectionCount - 1) % kDirectionCount] + samples[middle] +
               samples[middle + 1];
      };
      const int mean = std::accumulate(samples, samples + kDirectionCount, 0) / kDirectionCount;
      const int major_axis_mean = (sum_arc(0) + sum_arc(8)) / 6;
      const int minor_axis_mean = (sum_arc(4) + sum_arc(12)) / 6;
      if (map_index == 3) {
        writer << mean << major_axis_mean - minor_axis_mean
               << std::min(sum_arc(4), sum_arc(12)) / 3;
        continue;
      }
      int deviation_sum = 0;
      for (int direction = 0; direction < kDirectionCount; ++direction)
        deviation_sum += std::abs(samples[direction] - mean);
      const auto [min_value, max_value] = std::minmax_element(samples, samples + kDirectionCount);
      writer << mean << (mean - interior[map_index].compute_mean()) * (ring.offset_px > 0 ? 1 : 3)
             << major_axis_mean - minor_axis_mean << deviation_sum / 8 << *min_value
             << *max_value - interior[map_index].compute_mean();
      if (map_index < 2 && (ring.offset_px == 3.5 || ring.offset_px == 6))
        outer_means[map_index] += mean;
    }
  }
  return {outer_means[0] / 2, outer_means[1] / 2};
}

void write_context_features(const ContextIntegralImage::Sums& sums,
                            const std::array<MapStatistics, ClassFeatureMaps::kMapCount>& interior,
                            double cos2, double sin2, FeatureWriter& writer) {
  using Context = ContextIntegralImage;
  const int pixel_count = sums[Context::kPixelCount];
  const int nuclear_count = sums[Context::kNuclearCount];
  const int non_nuclear_count = pixel_count - nuclear_count;
  const int first_mean = divide_by_count(
      sums[Context::kFirstMap] - sums[Context::kFirstMapInNuclei], non_nuclear_count);
  const int second_mean = divide_by_count(
      sums[Context::kSecondMap] - sums[Context::kSecondMapInNuclei], non_nuclear_count);
  const int nuclear_first_mean = divide_by_count(sums[Context::kFirstMapInNuclei], nuclear_count);
  const double tensor_trace = sums[Context::kTensorTrace] + 1.0;
  const double orientation_cos = sums[Context::kTensorDifference] / tensor_trace;
  const double orientation_sin = sums[Context::kTensorCross] / tensor_trace;
  writer << first_mean << second_mean << first_mean - second_mean
         << divide_by_count(sums[Context::kThirdMap], pixel_count)
         << divide_by_count(sums[Context::kFifthMap], pixel_count)
         << divide_by_count(255 * nuclear_count, pixel_count) - 128
         << divide_by_count(127 * sums[Context::kDarkNuclearCount], nuclear_count)
         << nuclear_first_mean << 2 * (interior[0].compute_mean() - nuclear_first_mean)
         << nuclear_first_mean - first_mean
         << divide_by_count(sums[Context::kSecondMapInNuclei], nuclear_count) - second_mean
         << divide_by_count(255 * sums[Context::kBackgroundCount], pixel_count) - 128
         << divide_by_count(2 * (sums[Context::kFirstGradient] - sums[Context::kGradientInNuclei]),
                            non_nuclear_count)
         << divide_by_count(2 * sums[Context::kSecondGradient], non_nuclear_count)
         << divide_by_count(sums[Context::kGradientInNuclei], nuclear_count)
         << round_to_int(250 * std::sqrt(orientation_cos * orientation_cos +
                                         orientation_sin * orientation_sin)) -
                128
         << round_to_int(180 * (orientation_cos * cos2 + orientation_sin * sin2));
}

}  // namespace

Pose compute_appearance_features(const AppearanceInputs& inputs, const RleMask& runs,
                                 const double* shape, double confidence, int8_t* features,
                                 Profiler& profiler) {
  const Grid& grid = inputs.feature_maps.grid;
  const double scale = static_cast<double>(kSpacingOne) / grid.x.spacing;
  const auto [cos2, sin2] = compute_double_angle_axis(runs);
  // The position is quantized to 1/64 pixel, so that subtracting a tile's origin is exact.
  const double y = std::floor(64 * shape[kY] * scale) / 64;
  const double x = std::floor(64 * shape[kX] * scale) / 64;
  const auto quantize_pose_value = [](double value) { return std::floor(1024 * value) / 1024; };
  const auto compute_semi_axis = [&](double axis_px) {
    return quantize_pose_value(std::clamp(axis_px * scale / 2, 0.5, kMaxSemiAxisPx));
  };
  const EllipseFrame frame{
      y - grid.y.first_index,
      x - grid.x.first_index,
      quantize_pose_value(std::sqrt(std::max(1 + cos2, 0.0) / 2)),
      quantize_pose_value(std::copysign(std::sqrt(std::max(1 - cos2, 0.0) / 2), sin2)),
      compute_semi_axis(shape[kMajorAxisPx]),
      compute_semi_axis(shape[kMinorAxisPx])};
  const auto interior = compute_interior_statistics(inputs, runs, frame);

  FeatureWriter writer(features + kKeyFeatureCount);
  const double area = shape[kAreaPx];
  const double perimeter = shape[kPerimeterPx];
  writer << encode_log_ratio(frame.semi_major, 0.5) << round_to_int(600 * (shape[kSolidity] - 0.8))
         << round_to_int(3000 * area / (perimeter * perimeter) - 128)
         << round_to_int(250 * confidence - 125);
  for (const MapStatistics& statistics : interior) {
    writer << statistics.compute_mean() << round_to_int(3 * statistics.compute_standard_deviation())
           << round_to_int(50 * statistics.compute_skewness())
           << statistics.min_value - statistics.compute_mean()
           << statistics.max_value - statistics.compute_mean()
           << divide_by_count(statistics.gradient_sum, statistics.count)
           << divide_by_count(2 * statistics.laplacian_sum, statistics.count);
  }
  writer << (interior[0].compute_mean() - interior[1].compute_mean()) / 2
         << 2 * (interior[0].compute_mean() - interior[2].compute_mean());
  const auto [outer_first_mean, outer_second_mean] =
      write_patch_features(inputs, frame, interior, writer);
  const auto [row, column] = frame.to_pixel(0, 0);
  for (const int radius : kContextRadii)
    write_context_features(inputs.context.get_window_sums(row, column, radius), interior, cos2,
                           sin2, writer);

  // Glandular epithelium has a lumen on one side and stroma on the other.
  constexpr double kSideOffsetPx = 20;
  for (const auto& [major_offset, minor_offset] :
       {std::pair{kSideOffsetPx, 0.0}, std::pair{0.0, kSideOffsetPx}}) {
    const auto [y0, x0] = frame.to_pixel(major_offset, minor_offset);
    const auto [y1, x1] = frame.to_pixel(-major_offset, -minor_offset);
    const auto first_side = inputs.context.get_window_sums(y0, x0, 2);
    const auto second_side = inputs.context.get_window_sums(y1, x1, 2);
    using Context = ContextIntegralImage;
    for (const auto& [sum_index, gain] : {std::pair{Context::kFirstMap, 1},
                                          {Context::kSecondMap, 1},
                                          {Context::kNuclearCount, 127},
                                          {Context::kBackgroundCount, 127},
                                          {Context::kSecondGradient, 2}}) {
      const int first_value =
          divide_by_count(gain * first_side[sum_index], first_side[Context::kPixelCount]);
      const int second_value =
          divide_by_count(gain * second_side[sum_index], second_side[Context::kPixelCount]);
      writer << std::min(first_value, second_value) << std::max(first_value, second_value);
    }
  }

  FeatureWriter(features) << encode_log_ratio(area * scale * scale, 8)
                          << 2 * (encode_log_ratio(frame.semi_minor, 0.5) + 32)
                          << 2 * encode_log_ratio(frame.semi_major, frame.semi_minor) + 128
                          << interior[0].compute_mean()
                          << round_to_int(3 * interior[0].compute_standard_deviation())
                          << interior[1].compute_mean()
                          << divide_by_count(interior[0].gradient_sum, interior[0].count)
                          << outer_first_mean << outer_second_mean;
  profiler.add_ops(OpCount{90, 25} * interior[0].count);
  profiler.add_ops({9000, 3000, 1500});
  return {static_cast<int32_t>(y), static_cast<int32_t>(x), round_to_int(128 * cos2),
          round_to_int(128 * sin2)};
}

}  // namespace greenseg
