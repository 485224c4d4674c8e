#include "calibration/shared_calibration.h"

#include <map>

namespace greenseg {
namespace {

constexpr double kUnreliableWeightDivisor = 4;

double compute_detection_weight(const MeasurementTable& table, int channel) {
  const int confidence_index = table.find_column("confidence");
  const int mean_index = table.find_column("mean_intensity", channel);
  const int background_index = table.find_column("background", channel);
  double weight = 0;
  for (size_t i = 0; i < table.get_row_count(); ++i) {
    const double* row = table.get_row(i);
    const double contrast =
        background_index < 0 ? 1 : std::max(row[mean_index] - row[background_index], 0.0);
    // The square root prevents one image of very bright debris from dominating the vote.
    weight += row[confidence_index] * row[confidence_index] * std::sqrt(contrast);
  }
  return weight;
}

}  // namespace

void SharedCalibrationEstimator::add_image(const ImageCalibration& calibration,
                                           const MeasurementTable& table, bool is_out_of_focus) {
  const bool is_scale_uncertain = calibration.is_scale_ambiguous || calibration.is_scale_from_prior;
  double weight = compute_detection_weight(table, calibration.channel);
  if (is_scale_uncertain || is_out_of_focus) weight /= kUnreliableWeightDivisor;
  votes_.push_back(
      {calibration.channel, calibration.pixel_nm, weight, calibration.is_modality_mismatch});
}

ImageCalibration SharedCalibrationEstimator::estimate_calibration(int default_channel) const {
  ImageCalibration shared;
  shared.channel = default_channel;
  std::map<int, double> channel_weights;
  for (const Vote& vote : votes_) channel_weights[vote.channel] += vote.weight;
  double total_weight = 0;
  for (const auto& [channel, weight] : channel_weights) {
    if (weight <= total_weight) continue;
    shared.channel = channel;
    total_weight = weight;
  }
  if (total_weight == 0) {
    for (const Vote& vote : votes_) shared.is_modality_mismatch |= vote.is_modality_mismatch;
    return shared;
  }

  std::vector<Vote> votes = votes_;
  std::stable_sort(votes.begin(), votes.end(),
                   [](const Vote& a, const Vote& b) { return a.pixel_nm > b.pixel_nm; });
  double cumulative_weight = 0;
  double mismatch_weight = 0;
  for (const Vote& vote : votes) {
    if (vote.channel != shared.channel) continue;
    if (cumulative_weight < total_weight / 2) shared.pixel_nm = vote.pixel_nm;
    cumulative_weight += vote.weight;
    if (vote.is_modality_mismatch) mismatch_weight += vote.weight;
  }
  shared.is_modality_mismatch = mismatch_weight > total_weight / 2;
  return shared;
}

}  // namespace greenseg
