#include "preprocess/brightfield/macenko.h"

#include "preprocess/brightfield/samples.h"

namespace greenseg {
namespace {

constexpr double kMaxStainCosine = 0.990;     // more similar vectors are the same stain
constexpr double kMinReferenceCosine = 0.90;  // between a fitted vector and its reference

constexpr int32_t kZeroLevelBias = static_cast<int32_t>((kZeroLevel + 0.5) * 65536);

// An artifact is dense, and is not a mixture of the two stains: either it has a large residual, or
// it is so blue that its eosin concentration is strongly negative.
constexpr double kMinArtifactDensity = 0.5;
constexpr double kMinArtifactResidual = 0.16;
constexpr double kMaxArtifactEosin = -0.85;
constexpr int kArtifactDilation = 2;  // samples

// Removes ink, captions and the area outside an eyepiece's aperture, with their blurred edges.
void remove_artifacts(std::vector<ColorVector>& densities, int column_count,
                      const StainMatrix& stains) {
  const int row_count = static_cast<int>(densities.size()) / column_count;
  const ColorVector residual_stain = stains.compute_residual_stain();
  const ColorVector eosin_weights =
      compute_unmixing_matrix(stains.hematoxylin, stains.second_stain)[1];
  std::vector<char> is_artifact(densities.size());
  for (int y = 0; y < row_count; ++y) {
    for (int x = 0; x < column_count; ++x) {
      const ColorVector& density = densities[y * column_count + x];
      if (density[0] + density[1] + density[2] < 3 * kMinArtifactDensity) continue;
      const double length = std::sqrt(dot(density, density));
      if (dot(density, residual_stain) < kMinArtifactResidual * length &&
          dot(density, eosin_weights) > kMaxArtifactEosin * length)
        continue;
      for (int neighbor_y = std::max(y - kArtifactDilation, 0);
           neighbor_y <= std::min(y + kArtifactDilation, row_count - 1); ++neighbor_y) {
        char* row = &is_artifact[neighbor_y * column_count];
        std::fill(row + std::max(x - kArtifactDilation, 0),
                  row + std::min(x + kArtifactDilation + 1, column_count), 1);
      }
    }
  }
  // A color that covers nearly the entire image is the slide's staining, not an artifact.
  if (20 * static_cast<size_t>(std::count(is_artifact.begin(), is_artifact.end(), 0)) <
      densities.size())
    return;
  size_t kept_count = 0;
  for (size_t i = 0; i < densities.size(); ++i) {
    if (!is_artifact[i]) densities[kept_count++] = densities[i];
  }
  densities.resize(kept_count);
}

// Returns the extreme directions of the densities within the plane of their two principal axes.
std::array<ColorVector, 2> estimate_stain_vectors(const std::vector<ColorVector>& tissue,
                                                  const MacenkoSettings& settings) {
  const std::array<ColorVector, 2> reference{settings.stains.hematoxylin,
                                             settings.stains.second_stain};
  if (tissue.size() < kMinTissueSampleCount) return reference;
  std::array<ColorVector, 3> moments{};
  for (const ColorVector& density : tissue) {
    for (int c = 0; c < 3; ++c) moments[c] = add_weighted(1, moments[c], density[c], density);
  }
  const auto multiply_by_moments = [&](const ColorVector& v) {
    return ColorVector{dot(moments[0], v), dot(moments[1], v), dot(moments[2], v)};
  };
  ColorVector first_axis = add_weighted(1, reference[0], 1, reference[1]);
  ColorVector second_axis = add_weighted(1, reference[0], -1, reference[1]);
  for (int iteration = 0; iteration < 24; ++iteration) {
    first_axis = normalize_color(multiply_by_moments(first_axis));
    second_axis = multiply_by_moments(second_axis);
    second_axis =
        normalize_color(add_weighted(1, second_axis, -dot(second_axis, first_axis), first_axis));
  }
  Histogram slopes(-1.5, 1.5);
  for (const ColorVector& density : tissue)
    slopes.add_value(dot(density, second_axis) / std::max(dot(density, first_axis), 1e-3));
  const std::array<ColorVector, 2> fitted{
      normalize_color(add_weighted(1, first_axis, slopes.compute_percentile(99), second_axis)),
      normalize_color(add_weighted(1, first_axis, slopes.compute_percentile(1), second_axis))};
  const bool is_plausible = dot(fitted[0], fitted[1]) < kMaxStainCosine &&
                            dot(fitted[0], reference[0]) > kMinReferenceCosine &&
                            dot(fitted[1], reference[1]) > kMinReferenceCosine;
  return is_plausible ? fitted : reference;
}

}  // namespace

StainTransform fit_stain_transform(const Image& image, const MacenkoSettings& settings,
                                   Profiler& profiler) {
  profiler.enter_stage(Stage::kNormalize);
  static const std::array<int32_t, 256> densities = make_density_table(kFlare);
  ColorSamples samples(image, {0, 1});
  if (samples.get_white_level() < kMinIlluminatedLevel)
    return {{}, {kZeroLevelBias, kZeroLevelBias, kZeroLevelBias}};
  const std::vector<Rgb>& colors = samples.colors;
  const Rgb& white = samples.white_point;
  std::vector<ColorVector> tissue(colors.size());
  for (size_t i = 0; i < colors.size(); ++i) {
    for (int c = 0; c < 3; ++c)
      tissue[i][c] = (densities[colors[i][c]] - densities[white[c]]) * (1.0 / kDensityOne);
  }
  remove_artifacts(tissue, samples.column_count, settings.stains);
  const ColorVector mean_weights{1.0 / 3, 1.0 / 3, 1.0 / 3};
  const auto is_background = [&](const ColorVector& density) {
    return dot(density, mean_weights) <= settings.min_tissue_density;
  };
  tissue.erase(std::remove_if(tissue.begin(), tissue.end(), is_background), tissue.end());

  const auto [hematoxylin, eosin] = estimate_stain_vectors(tissue, settings);
  const std::array<ColorVector, 2> matrix = compute_unmixing_matrix(hematoxylin, eosin);
  const ColorVector rows[kStainMapCount] = {matrix[0], matrix[1], mean_weights};
  // Minimum ranges limit the gain, so that an image without nuclei yields no false detections.
  double ranges[kStainMapCount];
  for (int map = 0; map < kStainMapCount; ++map) {
    Histogram histogram(0, 8);
    for (const ColorVector& density : tissue) histogram.add_value(dot(density, rows[map]));
    ranges[map] = std::max(histogram.compute_percentile(99.7), settings.min_ranges[map]);
  }
  ranges[0] = std::max(ranges[0], settings.min_range_ratio * ranges[1]);

  StainTransform transform;
  for (int map = 0; map < kStainMapCount; ++map) {
    const double gain = kStainSpan / ranges[map];
    transform.bias[map] = kZeroLevelBias;
    for (int c = 0; c < 3; ++c) {
      const double weight = std::clamp(rows[map][c] * gain * 65536 / kDensityOne,
                                       -1.0 * kMaxStainWeight, 1.0 * kMaxStainWeight);
      transform.weights[map][c] = static_cast<int32_t>(weight);
      transform.bias[map] -= transform.weights[map][c] * densities[white[c]];
    }
  }
  profiler.add_ops(OpCount{24, 27, 20} * colors.size());
  profiler.add_ops(OpCount{8, 144, 70} * tissue.size());
  return transform;
}

}  // namespace greenseg
