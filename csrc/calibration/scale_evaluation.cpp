#include "calibration/scale_evaluation.h"

#include "base/deterministic_math.h"

namespace greenseg {
namespace {

constexpr double kBackgroundConfidence = 0.4;  // background texture and haze attain this

struct WeightedSize {
  double log_area, weight;
};

// Returns the mean from the 50th to the 90th percentile, which is robust to fragments and to merged
// nuclei.
double compute_typical_log_area(std::vector<WeightedSize>& sizes, double total_weight) {
  constexpr double kLowQuantile = 0.5;
  constexpr double kHighQuantile = 0.9;
  std::stable_sort(sizes.begin(), sizes.end(), [](const WeightedSize& a, const WeightedSize& b) {
    return a.log_area < b.log_area;
  });
  double cumulative_weight = 0;
  double mean = 0;
  for (const WeightedSize& size : sizes) {
    const double start = std::clamp(cumulative_weight / total_weight, kLowQuantile, kHighQuantile);
    cumulative_weight += size.weight;
    const double end = std::clamp(cumulative_weight / total_weight, kLowQuantile, kHighQuantile);
    mean += (end - start) / (kHighQuantile - kLowQuantile) * size.log_area;
  }
  return mean;
}

}  // namespace

ScaleEvaluation ScaleEvaluator::evaluate_mosaic(const FeatureMap* maps, int crop_width,
                                                ThreadPool& pool) {
  const auto& outputs = runner_.run(model_.pixel_graph, maps, pool, {Stage::kScale, Stage::kScale});
  decoder_->decode_instances(model_.select_decoder_maps(outputs).data(), pool);

  pool.get_main_worker().profiler.enter_stage(Stage::kScale);
  const Image mosaic{nullptr, maps->width, maps->height, 0};
  const ScaleConfig& scales = model_.scales;
  const double diameter =
      std::clamp(static_cast<double>(scales.nucleus_nm) / scales.working_nm, 1.0, 1e3);
  const double expected_log_area =
      compute_log(static_cast<uint32_t>(kAreaPerSquareDiameter * diameter * diameter));
  ScaleEvaluation evaluation;
  std::vector<WeightedSize> sizes;
  RleMask mask;
  double total_coverage = 0;
  for (int object = 0; object < decoder_->get_instance_count(); ++object) {
    decoder_->rasterize_instance(object, make_working_grid(mosaic, kSpacingOne, 1), mosaic, mask);
    if (mask.empty()) continue;
    const Box box = compute_bounds(mask);
    const bool is_truncated = box.y == 0 || box.y + box.height == mosaic.height ||
                              box.x % crop_width == 0 ||
                              box.x % crop_width + box.width >= crop_width;
    // The area of a nucleus truncated by a crop's edge is only a lower bound.
    const double log_area = compute_log(compute_area(mask));
    const double confidence = decoder_->compute_confidence(object);
    const double weight =
        is_truncated ? std::min(compute_exp(log_area - expected_log_area), 1.0) / 2 : 1;
    sizes.push_back(
        {is_truncated ? std::max(log_area, expected_log_area) : log_area, weight * confidence});
    const double margin =
        std::max(confidence - kBackgroundConfidence, 0.0) / (1 - kBackgroundConfidence);
    const double coverage = margin * compute_area(mask) / static_cast<double>(mosaic.size());
    evaluation.nucleus_count += weight * confidence;
    evaluation.weighted_count += weight * margin * margin;
    total_coverage += coverage;
    evaluation.weighted_coverage += coverage * margin;
  }
  pool.get_main_worker().profiler.add_ops(OpCount{1000, 400} * decoder_->get_instance_count());
  if (total_coverage > 0) evaluation.mean_margin = evaluation.weighted_coverage / total_coverage;
  if (evaluation.nucleus_count > 0) {
    evaluation.size_error =
        (expected_log_area - compute_typical_log_area(sizes, evaluation.nucleus_count)) *
        (kStepsPerOctave / 2) / compute_log(2);
  }
  return evaluation;
}

}  // namespace greenseg
