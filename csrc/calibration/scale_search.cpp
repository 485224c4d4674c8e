#include "calibration/scale_search.h"

#include <utility>

#include "base/deterministic_math.h"

namespace greenseg {
namespace {

// These constants control the crops on which the scale estimator runs.
constexpr int kMinCropCount = 8;
constexpr int kMaxCropCount = 64;
constexpr int kSourcePixelsPerCrop = 1 << 18;
// Once the bins of much larger nuclei have this weight, an octave gets kReducedCropCount crops.
constexpr double kWeightForReducedCrops = 0.03;
constexpr int kReducedCropCount = 2;
constexpr int kMinGridSide = 8;  // working pixels; a smaller image contains no nucleus

// These constants control the crops on which the full model is evaluated.
constexpr size_t kMinEvaluationCropCount = 4;
constexpr size_t kUncertainEvaluationCropCount = 12;
constexpr size_t kMaxEvaluationCropCount = 24;
constexpr size_t kEvaluationAreaDivisor = 6;  // the crops cover the image's area divided by this

// These thresholds apply to the members of a ScaleEvaluation.
constexpr double kMinWeightedCount = 4;
constexpr double kSufficientWeightedCount = 12;
constexpr double kSparseCoverage = 0.025;  // dense tissue has twice this
constexpr double kHighMargin = 0.7;
constexpr double kLowMargin = 0.55;
constexpr double kAmbiguousMargin = 0.28;

constexpr double kMinSecondPeakFraction = 0.01;  // of the first peak's support
constexpr int kMaxOffsetBelowPeak = kStepsPerOctave * 5 / 2;
constexpr double kNonPeakWeight = 0.6;  // for a candidate that is not a peak of the histogram
constexpr double kAmbiguousScoreRatio = 1.5;
constexpr double kAmbiguousSupportRatio = 4;
constexpr double kMaxLogScaleDeviation = kStepsPerOctave * 0.4;
constexpr double kEstimatorPseudocount = 3;  // the scale estimator's weight, in nuclei
constexpr double kSnapRadius = 4;            // in log-scale steps

struct ScaleCandidate {
  double log_scale;
  ScaleEvaluation evaluation;
  double weight = 1;

  // Unless the model is based on pixel size, nuclei may have any size, so their count is ignored.
  double compute_score(bool uses_pixel_size) const {
    const double amount = uses_pixel_size ? evaluation.compute_strength()
                                          : evaluation.weighted_coverage * evaluation.mean_margin;
    return weight * amount * evaluation.mean_margin * evaluation.mean_margin;
  }
};

// Returns 0 at `start` and 1 at `end`, linear between them and constant outside.
double compute_ramp(double value, double start, double end) {
  return std::clamp((value - start) / (end - start), 0.0, 1.0);
}

struct RefinedScale {
  double log_scale, deviation;
};

// Returns a mean over half-octave steps around `anchor`. Each step is weighted by its strength and
// corrected by its size error. The adjacent steps gain weight as the anchor's mean margin falls,
// and each further step as the previous one is stronger. The more expensive direction, whose crops
// are larger, loses weight as the other direction exceeds the anchor. All weights are continuous,
// so the result is too. If `anchor` differs from `peak_log_scale`, the steps go at most halfway
// back.
template <class Evaluate>
RefinedScale refine_scale(double anchor, double peak_log_scale,
                          const ScaleEvaluation& anchor_evaluation, const ScalePrior& prior,
                          Evaluate evaluate_scale) {
  constexpr double kMinStrength = 0.003;
  constexpr double kPriorStrength = 0.033;
  constexpr int kMaxStepCount = 4;
  double total_weight = 0;
  double weighted_sum = 0;
  double weighted_squares = 0;
  const auto add_sample = [&](double log_scale, double strength, double weight_factor) {
    const double weight = weight_factor * strength * strength * strength;
    total_weight += weight;
    weighted_sum += weight * log_scale;
    weighted_squares += weight * log_scale * log_scale;
    return strength;
  };
  const auto add_evaluation = [&](double log_scale, const ScaleEvaluation& evaluation,
                                  double weight_factor) {
    const double error = evaluation.size_error * evaluation.nucleus_count /
                         (evaluation.nucleus_count + kEstimatorPseudocount);
    return add_sample(log_scale + std::clamp<double>(error, -kStepsPerOctave, kStepsPerOctave),
                      evaluation.compute_strength() + kMinStrength, weight_factor);
  };
  const double anchor_strength = add_evaluation(anchor, anchor_evaluation, 1);
  const double uncertainty = compute_ramp(anchor_evaluation.mean_margin, kHighMargin, kLowMargin);
  // Noise yields a few low-margin detections at some scale, which must not outweigh the prior.
  add_sample(prior.default_log_scale, kPriorStrength, uncertainty);
  double max_strength = anchor_strength;
  for (const int step : {-kStepsPerOctave / 2, kStepsPerOctave / 2}) {
    double weight_factor =
        uncertainty *
        compute_ramp(std::exchange(max_strength, anchor_strength) / anchor_strength, 1.15, 1);
    for (int step_count = 1; step_count <= kMaxStepCount && weight_factor > 0; ++step_count) {
      const double log_scale = anchor + step_count * step;
      if (std::abs(log_scale - peak_log_scale) < std::abs(log_scale - anchor)) break;
      const ScaleEvaluation evaluation =
          evaluate_scale(log_scale, step_count == 1 ? anchor : log_scale);
      const double strength =
          add_evaluation(log_scale, evaluation, weight_factor * prior.compute_weight(log_scale));
      weight_factor *= compute_ramp(strength / max_strength, 0.6, 0.9);
      max_strength = std::max(max_strength, strength);
    }
  }
  const double mean = weighted_sum / total_weight;
  return {mean, std::sqrt(std::max(weighted_squares / total_weight - mean * mean, 0.0))};
}

// Scanner magnifications are an integer number of octaves apart. Log scales near an octave snap to
// it, and the others are rescaled so that the mapping is continuous.
double snap_to_octave(double log_scale) {
  const double nearest = kStepsPerOctave * std::floor(log_scale / kStepsPerOctave + 0.5);
  const double offset = log_scale - nearest;
  return nearest + std::copysign(std::max(std::abs(offset) - kSnapRadius, 0.0), offset) *
                       kStepsPerOctave / (kStepsPerOctave - 2 * kSnapRadius);
}

bool are_peaks_similar(const PosteriorPeak& a, const PosteriorPeak& b) {
  const auto [min_support, max_support] = std::minmax(a.support, b.support);
  return std::abs(a.log_scale - b.log_scale) <= kStepsPerOctave / 8 &&
         max_support < 1.25 * min_support;
}

}  // namespace

// The coarse octaves cover the full image. Each finer octave samples where the previous one
// detected nuclei of any size, so that no crops are spent on background, margins or artifacts.
ScaleHistogram ScaleSearch::build_histogram(const Image& image, const Calibration& calibration,
                                            ThreadPool& pool) {
  const ScaleConfig& scales = model_.scales;
  const Graph& estimator = *model_.scale_estimator;
  const int level = estimator.map_levels[estimator.outputs[0]];
  // The search includes every octave within half an octave of the model's range.
  int min_octave = 0;
  int max_octave = 0;
  while (scales.prior_nm *
             compute_octave_ratio(kStepsPerOctave * min_octave - kStepsPerOctave / 2) >=
         scales.min_nm)
    --min_octave;
  while (scales.prior_nm *
             compute_octave_ratio(kStepsPerOctave * max_octave + kStepsPerOctave / 2) <=
         scales.max_nm)
    ++max_octave;
  ScaleHistogram histogram{
      kStepsPerOctave * (min_octave - 1),
      std::vector<double>(kStepsPerOctave * (max_octave - min_octave + 2) + 1)};

  proposals_by_octave_.clear();
  // Crops are denser in nuclei than the image, increasingly so at each octave. Dividing by this
  // bias keeps the octaves comparable.
  double sampling_bias = 1;
  double best_raw_weight = 0;
  double best_corrected_weight = 0;
  const size_t default_crop_count =
      std::clamp<size_t>(image.size() / kSourcePixelsPerCrop, kMinCropCount, kMaxCropCount);
  for (int octave = min_octave; octave <= max_octave; ++octave) {
    const int center_bin = kStepsPerOctave * octave - histogram.first_log_scale;
    const Grid grid =
        model_.make_grid(image, scales.prior_nm * compute_octave_ratio(kStepsPerOctave * octave));
    if (std::min(grid.x.count, grid.y.count) < kMinGridSide) continue;
    const double larger_nuclei_weight =
        std::accumulate(histogram.weights.begin(),
                        histogram.weights.begin() + center_bin - kStepsPerOctave * 3 / 4, 0.0);
    const auto [crops, octave_bias] = select_crops(
        grid,
        larger_nuclei_weight > kWeightForReducedCrops ? kReducedCropCount : default_crop_count,
        proposals_by_octave_[octave - 1]);
    sampling_bias *= octave_bias;
    const std::vector<FeatureMap>& maps =
        runner_.run(estimator, mosaic_.compute_maps(grid, crops, calibration, pool), pool,
                    {Stage::kScale, Stage::kScale});
    const FeatureMap& weights = maps[0];
    const FeatureMap& errors = maps[1];
    pool.get_main_worker().profiler.enter_stage(Stage::kScale);
    proposals_by_octave_[octave] =
        propose_crops(grid, crops, maps.size() > 2 ? maps[2] : weights, level);

    int64_t weight_by_error[2 * kStepsPerOctave + 1] = {};
    for (size_t i = 0; i < weights.size(); ++i) {
      if (std::abs(errors.data[i]) <= kStepsPerOctave)
        weight_by_error[kStepsPerOctave + errors.data[i]] += std::max<int>(weights.data[i], 0);
    }
    // A small image counts as at least a tenth of a crop, which limits the weight of a single blob.
    const double max_weight =
        127.0 * std::max<size_t>(weights.size(), (kCropSide * kCropSide >> 2 * level) / 10);
    double raw_weight = 0;
    for (int error = -kStepsPerOctave; error <= kStepsPerOctave; ++error) {
      // Each nucleus is detected at two octaves, whose fractions sum to one.
      const double fraction = 1 - std::abs(error) / double{kStepsPerOctave};
      const double weight =
          fraction * static_cast<double>(weight_by_error[kStepsPerOctave + error]) / max_weight;
      histogram.weights[center_bin + error] += weight / sampling_bias;
      raw_weight += weight;
    }
    if (raw_weight / sampling_bias > best_corrected_weight) {
      best_corrected_weight = raw_weight / sampling_bias;
      best_raw_weight = raw_weight;
    }
    pool.get_main_worker().profiler.add_ops(OpCount{8, 3} * weights.size());
  }
  for (double& weight : histogram.weights)
    weight *= best_corrected_weight > 0 ? best_raw_weight / best_corrected_weight : 1;
  return histogram;
}

ScaleEvaluation ScaleSearch::evaluate_scale(double log_scale, double anchor_log_scale,
                                            size_t crop_count, const Image& image,
                                            const Calibration& calibration, ThreadPool& pool) {
  const Grid grid = model_.make_grid(image, compute_pixel_nm(model_.scales, log_scale));
  const Grid anchor_grid =
      model_.make_grid(image, compute_pixel_nm(model_.scales, anchor_log_scale));
  const std::vector<CropProposal>& proposals =
      proposals_by_octave_[static_cast<int>(std::floor(anchor_log_scale / kStepsPerOctave - 0.5))];
  const std::vector<Box> crops =
      rescale_crops(select_crops(anchor_grid, crop_count, proposals).boxes, anchor_grid, grid);
  return evaluator_.evaluate_mosaic(mosaic_.compute_maps(grid, crops, calibration, pool),
                                    crops[0].width, pool);
}

ScaleEstimate ScaleSearch::estimate_scale(const Image& image, const CalibrationOptions& options,
                                          const Calibration& calibration,
                                          const std::optional<ScaleEstimate>& previous,
                                          ThreadPool& pool) {
  const ScaleConfig& scales = model_.scales;
  const ScalePrior prior(model_, options);
  const bool uses_pixel_size = model_.get_scale_basis() == ScaleBasis::kPixelSize;
  if (!model_.scale_estimator) {
    return {
        std::max<double>(compute_pixel_nm(scales, uses_pixel_size ? prior.default_log_scale : 0) /
                             model_.decoder->compute_downscale_factor(image),
                         scales.min_nm)};
  }
  const ScaleHistogram histogram = build_histogram(image, calibration, pool);
  const PosteriorPeak peak = find_peak(histogram, prior);
  if (peak.support <= 1) return {compute_pixel_nm(scales, peak.log_scale), false};
  if (previous && are_peaks_similar(peak, previous->histogram_peak)) return *previous;

  // Sparse and faint nuclei need more crops, or the result would depend on the crop selection.
  const size_t available_crop_count =
      model_.make_grid(image, compute_pixel_nm(scales, peak.log_scale)).size() /
      (kCropSide * kCropSide);
  size_t crop_count = std::clamp(available_crop_count / kEvaluationAreaDivisor,
                                 kMinEvaluationCropCount, kMaxEvaluationCropCount);
  const auto evaluate_candidate = [&](double log_scale) {
    return evaluate_scale(log_scale, log_scale, crop_count, image, calibration, pool);
  };
  ScaleCandidate best{peak.log_scale, evaluate_candidate(peak.log_scale)};
  if (best.evaluation.weighted_count < kSufficientWeightedCount &&
      best.evaluation.mean_margin < kHighMargin && crop_count < kUncertainEvaluationCropCount) {
    const bool covered_full_image = available_crop_count < crop_count;
    crop_count = kUncertainEvaluationCropCount;
    if (!covered_full_image) best.evaluation = evaluate_candidate(peak.log_scale);
  }

  const PosteriorPeak second_peak = find_peak(suppress_peak(histogram, peak.log_scale), prior);
  bool is_ambiguous = kAmbiguousSupportRatio * second_peak.support > peak.support &&
                      second_peak.support > 4 &&
                      std::abs(second_peak.log_scale - peak.log_scale) > kStepsPerOctave;

  // If the first peak scores poorly, the second peak is evaluated too. A model based on diameter
  // also evaluates larger nuclei, since background texture easily outweighs a few of them in the
  // histogram.
  const bool has_few_detections =
      best.evaluation.weighted_count < kMinWeightedCount ||
      (!uses_pixel_size && best.evaluation.weighted_coverage < kSparseCoverage);
  if (has_few_detections && best.evaluation.mean_margin < kLowMargin) {
    std::vector<ScaleCandidate> candidates{best};
    if (second_peak.support > std::max(kMinSecondPeakFraction * peak.support, 1.0))
      candidates.push_back({second_peak.log_scale, evaluate_candidate(second_peak.log_scale)});
    for (int offset = kStepsPerOctave; offset <= kMaxOffsetBelowPeak && !uses_pixel_size;
         offset += kStepsPerOctave / 2) {
      const double log_scale = peak.log_scale - offset;
      const Grid grid = model_.make_grid(image, compute_pixel_nm(scales, log_scale));
      if (std::min(grid.x.count, grid.y.count) < kCropSide / 2) break;
      candidates.push_back({log_scale, evaluate_candidate(log_scale),
                            kNonPeakWeight * prior.compute_weight(log_scale)});
    }
    // A single object may be debris, and must not override the histogram's peak.
    for (size_t i = 1; i < candidates.size(); ++i)
      candidates[i].weight *= compute_ramp(candidates[i].evaluation.nucleus_count, 1, 2);
    best = *std::max_element(candidates.begin(), candidates.end(), [&](auto& a, auto& b) {
      return a.compute_score(uses_pixel_size) < b.compute_score(uses_pixel_size);
    });
    is_ambiguous =
        std::any_of(candidates.begin(), candidates.end(), [&](const ScaleCandidate& other) {
          return std::abs(other.log_scale - best.log_scale) >= kStepsPerOctave &&
                 kAmbiguousScoreRatio * other.compute_score(uses_pixel_size) >
                     best.compute_score(uses_pixel_size);
        });
  }
  const RefinedScale refined = refine_scale(
      best.log_scale, peak.log_scale, best.evaluation, prior,
      [&](double log_scale, double anchor_log_scale) {
        return evaluate_scale(log_scale, anchor_log_scale, crop_count, image, calibration, pool);
      });
  return {compute_pixel_nm(scales,
                           uses_pixel_size ? snap_to_octave(refined.log_scale) : refined.log_scale),
          best.evaluation.nucleus_count > 1,
          is_ambiguous || refined.deviation > kMaxLogScaleDeviation ||
              best.evaluation.mean_margin < kAmbiguousMargin,
          peak};
}

}  // namespace greenseg
