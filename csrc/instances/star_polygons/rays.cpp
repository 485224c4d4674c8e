#include "instances/star_polygons/rays.h"

#include <array>
#include <cstdlib>

namespace greenseg {
namespace {

constexpr int kFixedPointOne = 256;
constexpr int kMinRadius = kFixedPointOne / 2;
// A truncated outline closes this far outside the image.
constexpr int kBorderMargin = 2 * kFixedPointOne;
constexpr int kSampleSteps[kRaySampleCount] = {-896, -512, -256, 0, 256, 512, 896};
// These are the costs of the sample_rays kernel.
constexpr int kOpsPerSample = 96;
constexpr int kBytesPerSample = 120;
constexpr int kProfileFeatureCount = kRaySampleCount * kChannelCount;

// The cosines of the first quadrant, scaled so that the polygon has the area of its ellipse.
constexpr double kQuadrantCosines[kRayCount / 4 + 1] = {1.00573, 0.97146, 0.87099, 0.71116,
                                                        0.50287, 0.26030, 0};

constexpr std::array<double, kRayCount> make_cosine_table(int ray_offset) {
  std::array<double, kRayCount> values{};
  for (int ray = 0; ray < kRayCount; ++ray) {
    const int shifted_ray = (ray + ray_offset) % kRayCount;
    const int folded_ray = std::min(shifted_ray, kRayCount - shifted_ray);
    values[ray] = folded_ray <= kRayCount / 4 ? kQuadrantCosines[folded_ray]
                                              : -kQuadrantCosines[kRayCount / 2 - folded_ray];
  }
  return values;
}
constexpr std::array<double, kRayCount> kDirectionsX = make_cosine_table(0);
constexpr std::array<double, kRayCount> kDirectionsY = make_cosine_table(3 * kRayCount / 4);

int get_previous_ray(int ray) { return ray > 0 ? ray - 1 : kRayCount - 1; }
int get_next_ray(int ray) { return ray < kRayCount - 1 ? ray + 1 : 0; }

// Returns the distance of a point outside the image. The result is not positive inside the image.
int compute_distance_outside(const InterleavedMaps& maps, int y, int x) {
  const int far_side_distance =
      std::max(y - (maps.height - 1) * kFixedPointOne, x - (maps.width - 1) * kFixedPointOne);
  return std::max(-std::min(y, x), far_side_distance) - kFixedPointOne / 2;
}

RayGeometry make_ray_geometry(const InterleavedMaps& maps, const Outline& outline) {
  return {maps.pixels + maps.get_pixel_index(0, 0),
          maps.width,
          maps.height,
          maps.stride,
          outline.center_y,
          outline.center_x,
          outline.step_y,
          outline.step_x};
}

// Searches inward, so that a hollow nucleus is outlined at its outer boundary. All rays advance in
// lockstep, because the step at which one stops is unpredictable. Returns the number of points
// visited.
int find_edges(const InterleavedMaps& maps, const Outline& outline, int (&radii)[kRayCount]) {
  const Candidate& candidate = *outline.candidate;
  typedef int32_t Ids __attribute__((vector_size(16)));
  static_assert(kMaxBasinCount == 8);
  Ids basin_ids[2];
  for (int i = 0; i < kMaxBasinCount; ++i)
    basin_ids[i / 4][i % 4] =
        outline.first_id + candidate.basins[i < candidate.basin_count ? i : 0];
  uint32_t active_rays = (1 << kRayCount) - 1;
  int visit_count = 0;
  int radius = outline.ellipse_radius * 3 / 2;
  for (; active_rays != 0 && radius > kMinRadius; radius -= kFixedPointOne) {
    for (uint32_t remaining_rays = active_rays; remaining_rays != 0;
         remaining_rays &= remaining_rays - 1, ++visit_count) {
      const int ray = __builtin_ctz(remaining_rays);
      const int y = outline.get_y(ray, radius);
      const int x = outline.get_x(ray, radius);
      int row = (y + kFixedPointOne / 2) >> 8;
      int column = (x + kFixedPointOne / 2) >> 8;
      bool is_within_margin = true;
      if (unsigned(row) >= unsigned(maps.height) || unsigned(column) >= unsigned(maps.width)) {
        row = std::clamp(row, 0, maps.height - 1);
        column = std::clamp(column, 0, maps.width - 1);
        is_within_margin = compute_distance_outside(maps, y, x) < kBorderMargin;
      }
      const int pixel_index = maps.get_pixel_index(row, column);
      // The edge level lies within the mask. Outside the mask the basin ids are undefined.
      const Ids matches = (basin_ids[0] == maps.basin_ids[pixel_index]) |
                          (basin_ids[1] == maps.basin_ids[pixel_index]);
      uint64_t halves[2];
      std::memcpy(halves, &matches, sizeof halves);
      radii[ray] = radius;
      active_rays ^= (is_within_margin & (maps.get_foreground(pixel_index) > candidate.edge_level) &
                      ((halves[0] | halves[1]) != 0))
                     << ray;
    }
  }
  for (; active_rays != 0; active_rays &= active_rays - 1)
    radii[__builtin_ctz(active_rays)] = radius;
  return visit_count;
}

void pad_circularly(const int8_t* values, int8_t* lanes) {
  std::memcpy(lanes, values + kRayCount - kRayPadding, kRayPadding);
  std::memcpy(lanes + kRayPadding, values, kRayCount);
  std::memcpy(lanes + kRayPadding + kRayCount, values, kRayPadding);
}

int8_t saturate_to_int8(int value) {
  return static_cast<int8_t>(std::min(std::max(value, -128), 127));
}

// The mean of one feature over an outline's rays, and twice its mean absolute deviation.
struct RaySummary {
  int mean, spread;

  explicit RaySummary(const int8_t* lanes) {
    const int8_t* values = lanes + kRayPadding;
    int16_t sum = 0;
    int16_t deviation_sum = 0;
    for (int ray = 0; ray < kRayCount; ++ray) sum += values[ray];
    mean = sum / kRayCount;
    for (int ray = 0; ray < kRayCount; ++ray) deviation_sum += std::abs(values[ray] - mean);
    spread = 2 * deviation_sum / kRayCount;
  }
};

}  // namespace

void rasterize_outline(const Outline& outline, const Grid& grid, const Image& image,
                       RleMask& runs) {
  Point corners[kRayCount];
  for (int ray = 0; ray < kRayCount; ++ray) {
    corners[ray] = {grid.y.map_to_source(outline.get_y(ray, outline.radii[ray])),
                    grid.x.map_to_source(outline.get_x(ray, outline.radii[ray]))};
  }
  fill_polygon(corners, image.width, image.height, runs);
}

void initialize_outline(const InterleavedMaps& maps, Outline& outline, Worker& worker) {
  const Ellipse& ellipse = outline.candidate->ellipse;
  const double radius_steps = ellipse.radius / (0.5 + ellipse.radius / 12);
  const double gain = kFixedPointOne / radius_steps;
  outline.ellipse_radius = static_cast<int>(radius_steps * kFixedPointOne);
  outline.center_y =
      ellipse.anchor_y * kFixedPointOne + static_cast<int>(ellipse.y * kFixedPointOne);
  outline.center_x =
      ellipse.anchor_x * kFixedPointOne + static_cast<int>(ellipse.x * kFixedPointOne);
  for (int ray = 0; ray < kRayCount; ++ray) {
    const double direction_x = kDirectionsX[ray] * gain;
    const double direction_y = kDirectionsY[ray] * gain;
    outline.step_y[ray] = static_cast<int>(ellipse.yy * direction_y + ellipse.xy * direction_x);
    outline.step_x[ray] = static_cast<int>(ellipse.xy * direction_y + ellipse.xx * direction_x);
  }
  int coarse_radii[kRayCount], radii[1 + kRayCount + 1];
  const int visit_count = find_edges(maps, outline, coarse_radii);
  constexpr int kBracketOffsets[] = {0, kFixedPointOne};
  uint32_t bracket_samples[2 * kRayCount];
  worker.kernels->sample_rays(make_ray_geometry(maps, outline), coarse_radii, kBracketOffsets, 2,
                              bracket_samples);
  const int level = outline.candidate->edge_level + kByteZero;
  for (int ray = 0; ray < kRayCount; ++ray) {
    const int inside = bracket_samples[ray] & 0xff;
    const int outside = bracket_samples[kRayCount + ray] & 0xff;
    const bool crosses_level = (inside > outside) & (outside <= level + 8);
    // Float division vectorizes, and is exact for values this small.
    const int fraction = static_cast<int>(static_cast<float>((inside - level) * kFixedPointOne) /
                                          static_cast<float>(std::max(inside - outside, 1)));
    const int subpixel_offset =
        std::min(std::max(crosses_level ? fraction : kFixedPointOne / 2, -kFixedPointOne / 2),
                 3 * kFixedPointOne / 2);
    radii[1 + ray] = std::max(coarse_radii[ray] + subpixel_offset, kMinRadius);
  }
  radii[0] = radii[kRayCount];
  radii[1 + kRayCount] = radii[1];
  for (int ray = 0; ray < kRayCount; ++ray)
    outline.radii[ray] = (radii[ray] + 2 * radii[ray + 1] + radii[ray + 2]) / 4;
  worker.profiler.add_ops(OpCount{2 * kOpsPerSample + 16, 2 * kBytesPerSample + 30, 9} * kRayCount);
  worker.profiler.add_ops(OpCount{26, 22} * visit_count);
}

void compute_ray_features(const InterleavedMaps& maps, const Outline* outlines, int count,
                          FeatureTable& ray_features, Worker& worker) {
  ray_features.resize(kRayFeatureCount, count * kRayLanes);
  for (int i = 0; i < count; ++i) {
    const Outline& outline = outlines[i];
    const auto get_lanes = [&](int feature) {
      return ray_features.get_feature(feature) + i * kRayLanes;
    };
    constexpr int kPointCount = kRaySampleCount * kRayCount;
    uint32_t values[kPointCount];
    worker.kernels->sample_rays(make_ray_geometry(maps, outline), outline.radii, kSampleSteps,
                                kRaySampleCount, values);
    int8_t channels[kChannelCount][kPointCount];
    const auto* bytes = reinterpret_cast<const uint8_t*>(values);
    for (int point = 0; point < kPointCount; ++point) {
      for (int channel = 0; channel < kChannelCount; ++channel)
        channels[channel][point] = bytes[kChannelCount * point + channel] ^ 0x80;
    }
    for (int feature = 0; feature < kProfileFeatureCount; ++feature)
      pad_circularly(&channels[feature / kRaySampleCount][feature % kRaySampleCount * kRayCount],
                     get_lanes(feature));
    int8_t radial_offsets[kRayCount + kRayCount / 2], step_lengths[kRayCount];
    for (int ray = 0; ray < kRayCount; ++ray) {
      radial_offsets[ray] = saturate_to_int8((outline.radii[ray] - outline.ellipse_radius) >> 3);
      const int dy = std::abs(outline.step_y[ray]);
      const int dx = std::abs(outline.step_x[ray]);
      step_lengths[ray] = saturate_to_int8((std::max(dy, dx) + std::min(dy, dx) * 3 / 8) / 4 - 64);
    }
    std::memcpy(radial_offsets + kRayCount, radial_offsets, kRayCount / 2);
    pad_circularly(radial_offsets, get_lanes(kRadialOffset));
    pad_circularly(radial_offsets + kRayCount / 2, get_lanes(kOppositeRadialOffset));
    pad_circularly(step_lengths, get_lanes(kStepLength));
    // These features are equal for all rays: the region's area, roundness, score and three channel
    // means.
    const int8_t* region_features = outline.candidate->features;
    const auto fill_lanes = [&](RayFeature feature, int value) {
      std::memset(get_lanes(feature), value, kRayLanes);
    };
    fill_lanes(kArea, region_features[kRegionArea]);
    fill_lanes(kRoundness, region_features[kRegionRoundness]);
    fill_lanes(kRegionScore, clamp_to_int8(outline.candidate->score));
    fill_lanes(kMeanForeground, region_features[get_region_mean_index(kForegroundChannel)]);
    fill_lanes(kMeanIntensity, region_features[get_region_mean_index(kIntensityChannel)]);
    fill_lanes(kMeanSecondIntensity,
               region_features[get_region_mean_index(kSecondIntensityChannel)]);
  }
  worker.profiler.add_ops(OpCount{kRaySampleCount * (kOpsPerSample + 4) + 20,
                                  kRaySampleCount * (kBytesPerSample + 16) + 20} *
                          (kRayCount * count));
}

void move_vertices(const InterleavedMaps& maps, const FeatureMap& displacements, Outline* outlines,
                   int count, Profiler& profiler) {
  profiler.add_ops(OpCount{18, 17} * (kRayCount * count));
  for (int i = 0; i < count; ++i) {
    Outline& outline = outlines[i];
    int8_t ray_displacements[kRayCount];
    std::memcpy(ray_displacements, displacements.data + i * kRayLanes + kRayPadding, kRayCount);
    for (int ray = 0; ray < kRayCount; ++ray) {
      int& radius = outline.radii[ray];
      const int new_radius = std::max(radius + 8 * ray_displacements[ray], kMinRadius);
      radius =
          compute_distance_outside(maps, outline.get_y(ray, radius), outline.get_x(ray, radius)) > 0
              ? radius
              : new_radius;
    }
  }
}

void compute_outline_features(const FeatureTable& ray_features,
                              const std::vector<FeatureMap>& predictions, const Outline* outlines,
                              int count, FeatureTable& outline_features, Profiler& profiler) {
  outline_features.resize(kOutlineFeatureCount, count);
  for (int i = 0; i < count; ++i) {
    const Outline& outline = outlines[i];
    FeatureWriter features(outline_features.get_feature(0) + i,
                           outline_features.get_feature(1) - outline_features.get_feature(0));
    for (const int8_t value : outline.candidate->features) features << value;
    const auto write_summary = [&](const int8_t* entries) {
      const RaySummary ray_summary(entries + i * kRayLanes);
      features << ray_summary.mean << ray_summary.spread;
    };
    for (int feature = 0; feature <= kRadialOffset; ++feature)
      write_summary(ray_features.get_feature(feature));
    for (const FeatureMap& prediction : predictions) write_summary(prediction.data);

    // The predictions in the padding lanes depend on the next outline's rays and must not be read.
    const int8_t* ray_confidences = predictions[1].data + i * kRayLanes + kRayPadding;
    int min_confidence_sum = 1 << 20;
    int total_curvature = 0;
    int max_concavity = 0;
    int relative_radius_sum = 0;
    for (int ray = 0; ray < kRayCount; ++ray) {
      min_confidence_sum = std::min(min_confidence_sum, ray_confidences[get_previous_ray(ray)] +
                                                            ray_confidences[ray] +
                                                            ray_confidences[get_next_ray(ray)]);
      const int curvature = outline.radii[get_previous_ray(ray)] +
                            outline.radii[get_next_ray(ray)] - 2 * outline.radii[ray];
      total_curvature += std::abs(curvature);
      max_concavity = std::max(max_concavity, curvature);
      relative_radius_sum += outline.radii[ray] * 64 / outline.ellipse_radius;
    }
    features << min_confidence_sum / 3 << total_curvature / 48 << max_concavity / 8
             << relative_radius_sum / kRayCount - 64 << outline.candidate->score;
  }
  profiler.add_ops(OpCount{(kProfileFeatureCount + 3) * kRayCount * 4 + kRayCount * 14,
                           (kProfileFeatureCount + 3) * kRayCount * 2 + 200} *
                   count);
}

}  // namespace greenseg
