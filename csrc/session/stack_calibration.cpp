#include "session/stack_calibration.h"

#include "preprocess/channel_sampling.h"

namespace greenseg {
namespace {

constexpr int kSampledPlaneCount = 24;
// The planes with the strongest signal cut nuclei near their widest. This is the ratio of a typical
// section's diameter to that width.
constexpr double kTypicalSectionRatio = 0.88;

// Returns the z indices with the strongest signal in `channel`, or in all channels if it is -1.
std::vector<int> select_strongest_planes(const ImageReader& read_plane, int plane_count,
                                         int channel, Profiler& profiler) {
  std::vector<std::pair<double, int>> ranking;
  const int sample_count = std::min(plane_count, kSampledPlaneCount);
  for (int i = 0; i < sample_count; ++i) {
    const int z = static_cast<int>((2 * int64_t{i} + 1) * plane_count / (2 * sample_count));
    const Image plane = read_plane(z);
    double signal = 0;
    for (int index = 0; index < plane.channel_count; ++index) {
      if (channel < 0 || index == channel)
        signal += sample_channel(plane, index, profiler).compute_signal();
    }
    ranking.emplace_back(std::isfinite(signal) ? -signal : 0, z);
  }
  std::sort(ranking.begin(), ranking.end());
  std::vector<int> z_indices;
  for (int i = 0; i < std::min(sample_count, kEvaluatedPlaneCount); ++i)
    z_indices.push_back(ranking[i].second);
  return z_indices;
}

}  // namespace

StackCalibration calibrate_stack(Session& session, const ImageReader& read_plane, int plane_count,
                                 const Options& options) {
  const Model& model = session.model();
  const ScaleConfig& scales = model.scales;
  const ImageCalibration given = get_given_calibration(model, options);
  CalibrationResult result{given, {}, {}};
  ImageCalibration& calibration = result.calibration;
  if (given.channel < 0 || given.pixel_nm == 0) {
    Profiler profiler;
    profiler.enter_stage(Stage::kScale);
    const std::vector<int> z_indices =
        select_strongest_planes(read_plane, plane_count, given.channel, profiler);
    const Cost sampling_cost = profiler.take_cost();
    result = session.calibrate_shared([&](int i) { return read_plane(z_indices[i]); },
                                      static_cast<int>(z_indices.size()), options);
    result.cost += sampling_cost;
  }

  double diameter_px;
  if (given.pixel_nm != 0) {
    diameter_px = options.diameter_px.value_or(model.compute_diameter_px(given.pixel_nm));
  } else if (calibration.pixel_nm != 0) {
    diameter_px = kTypicalSectionRatio * model.compute_diameter_px(calibration.pixel_nm);
  } else {
    diameter_px = model.compute_diameter_px(scales.prior_nm);
    calibration.is_scale_from_prior = true;
  }
  calibration.channel = std::max(calibration.channel, 0);
  calibration.pixel_nm =
      std::clamp<double>(scales.nucleus_nm / diameter_px, scales.min_nm, scales.max_nm);
  return {result, diameter_px};
}

}  // namespace greenseg
