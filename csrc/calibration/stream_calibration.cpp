#include "calibration/stream_calibration.h"

namespace greenseg {
namespace {

constexpr int kFramesPerEstimate = 3;
constexpr int kEstimatesPerFullSearch = 10;  // The others may run only the scale estimator.
constexpr double kMinScaleChangeRatio = 1.12;

}  // namespace

void StreamCalibration::begin_frame(const Image& image, const CalibrationOptions& options) {
  const FrameKey key{image.width,         image.height,    image.sample_type,
                     image.channel_count, options.channel, options.pixel_size_um};
  if (key != frame_key_) reset();
  frame_key_ = key;
}

ScaleEstimate StreamCalibration::update_scale(const EstimateScale& estimate_scale) {
  if (!scale_ || !scale_->has_detections || scale_->is_ambiguous ||
      ++frames_since_estimate_ >= kFramesPerEstimate) {
    estimates_since_full_search_ = (estimates_since_full_search_ + 1) % kEstimatesPerFullSearch;
    if (estimates_since_full_search_ == 0) latest_estimate_.reset();
    latest_estimate_ = estimate_scale(latest_estimate_);
    merge_estimate(*latest_estimate_);
  }
  return *scale_;
}

void StreamCalibration::merge_estimate(const ScaleEstimate& estimate) {
  frames_since_estimate_ = 0;
  if (scale_ && scale_->has_detections) {
    if (!estimate.has_detections)
      return;  // An empty frame is no evidence against the cached scale.
    const auto [min_pixel_nm, max_pixel_nm] = std::minmax(estimate.pixel_nm, scale_->pixel_nm);
    scale_->is_ambiguous = estimate.is_ambiguous;
    if (max_pixel_nm < kMinScaleChangeRatio * min_pixel_nm) return;
  }
  scale_ = estimate;
}

void StreamCalibration::end_frame(const ImageCalibration& calibration, size_t object_count) {
  if (object_count > 0 && !calibration.is_modality_mismatch) channel_ = calibration.channel;
}

}  // namespace greenseg
