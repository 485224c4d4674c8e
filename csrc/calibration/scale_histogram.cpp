#include "calibration/scale_histogram.h"

#include "base/deterministic_math.h"

namespace greenseg {
namespace {

constexpr int kSmoothingRadius = 24;   // bins
constexpr double kPriorWeight = 2e-4;  // less than the weight of one nucleus

// The approximate product of a scanner's pixel size and its magnification.
constexpr double kUnitMagnificationPixelNm = 10'000;
constexpr double kTypicalNucleusNm = 9000;

double compute_log_scale(const ScaleConfig& scales, double pixel_nm) {
  const auto to_fixed_point = [&](double nm) {
    return static_cast<uint32_t>(std::clamp(nm / scales.max_nm, 1e-6, 1.0) * (1 << 30));
  };
  return (compute_log(to_fixed_point(pixel_nm)) - compute_log(to_fixed_point(scales.prior_nm))) *
         kStepsPerOctave / compute_log(2);
}

}  // namespace

double compute_pixel_nm(const ScaleConfig& scales, double log_scale) {
  const double nm =
      scales.prior_nm * compute_octave_ratio(static_cast<int>(std::floor(log_scale + 0.5)));
  return std::clamp<double>(nm, scales.min_nm, scales.max_nm);
}

ScalePrior::ScalePrior(const Model& model, const CalibrationOptions& options) {
  const ScaleConfig& scales = model.scales;
  // The outermost octave at either end of the range is rare.
  const double min_log_scale = compute_log_scale(scales, scales.min_nm);
  const double max_log_scale = compute_log_scale(scales, scales.max_nm);
  center = (min_log_scale + max_log_scale) / 2;
  half_width = std::max((max_log_scale - min_log_scale) / 2 - kStepsPerOctave, 0.0);
  const auto set_expected_size = [&](double pixel_nm, double tolerance_octaves) {
    center = compute_log_scale(scales, pixel_nm);
    default_log_scale = center;
    half_width = tolerance_octaves * kStepsPerOctave;
  };
  if (model.get_scale_basis() == ScaleBasis::kPixelSize && options.magnification)
    set_expected_size(kUnitMagnificationPixelNm / *options.magnification, 0.3);
  // A tolerance of 1.3 octaves covers nuclear diameters from 3.7 to 22 um.
  if (model.get_scale_basis() == ScaleBasis::kDiameter && options.pixel_size_um)
    set_expected_size(*options.pixel_size_um * 1000 * scales.nucleus_nm / kTypicalNucleusNm, 1.3);
}

double ScalePrior::compute_weight(double log_scale) const {
  const double excess =
      std::max(std::abs(log_scale - center) - half_width, 0.0) / (kStepsPerOctave / 2);
  return 1 / (1 + excess * excess * excess * excess);
}

PosteriorPeak find_peak(const ScaleHistogram& histogram, const ScalePrior& prior) {
  const int bin_count = static_cast<int>(histogram.weights.size());
  // With fourth-power weights the highest peak dominates, and a second peak takes over gradually.
  double total_weight = 0;
  double weighted_sum = 0;
  double max_support = 0;
  for (int bin = 0; bin < bin_count; ++bin) {
    const double log_scale = histogram.first_log_scale + bin;
    const auto evaluate_kernel = [&](double other_log_scale) {
      return std::max(1 - std::abs(other_log_scale - log_scale) / kSmoothingRadius, 0.0);
    };
    double support = 0;
    for (int neighbor = std::max(bin - kSmoothingRadius, 0);
         neighbor < std::min(bin + kSmoothingRadius, bin_count); ++neighbor)
      support +=
          histogram.weights[neighbor] * evaluate_kernel(histogram.first_log_scale + neighbor);
    support *= prior.compute_weight(log_scale);
    max_support = std::max(max_support, support);
    support += kPriorWeight * evaluate_kernel(prior.default_log_scale);
    const double weight = (support * support) * (support * support);
    total_weight += weight;
    weighted_sum += weight * log_scale;
  }
  return {total_weight > 0 ? weighted_sum / total_weight : prior.default_log_scale,
          max_support / (kPriorWeight / 2)};
}

ScaleHistogram suppress_peak(ScaleHistogram histogram, double log_scale) {
  for (size_t bin = 0; bin < histogram.weights.size(); ++bin) {
    const double distance_octaves =
        std::abs(histogram.first_log_scale + static_cast<int>(bin) - log_scale) / kStepsPerOctave;
    histogram.weights[bin] *= std::clamp(2 * (distance_octaves - 0.9), 0.0, 1.0);
  }
  return histogram;
}

}  // namespace greenseg
