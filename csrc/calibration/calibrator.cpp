#include "calibration/calibrator.h"

namespace greenseg {

void Calibrator::validate_image(const Image& image, bool force, const StreamCalibration* stream,
                                ImageCalibration& calibration, Profiler& profiler) const {
  try {
    model_.preprocessor->validate_image(image, calibration, profiler);
  } catch (const ModalityMismatchError& error) {
    // A stream tolerates overexposure, and any mismatch after a frame has contained objects.
    const std::optional<int> stream_channel = stream ? stream->get_channel() : std::nullopt;
    if (!force && !stream_channel && !(stream && error.may_be_overexposed)) throw;
    calibration.channel = stream_channel.value_or(calibration.channel);
    calibration.is_modality_mismatch = true;
  }
  check_calibration(model_, image, calibration);
}

CalibratedImage Calibrator::calibrate_image(const Image& image, const CalibrationOptions& options,
                                            StreamCalibration* stream, ThreadPool& thread_pool) {
  Profiler& profiler = thread_pool.get_main_worker().profiler;
  profiler.enter_stage(Stage::kNormalize);
  if (stream) stream->begin_frame(image, options);
  ImageCalibration calibration = get_given_calibration(model_, options);
  validate_image(image, options.force, stream, calibration, profiler);
  const Image converted = preprocessor_.load_image(image, calibration, thread_pool);
  if (calibration.pixel_nm == 0) {
    const auto estimate_scale = [&](const std::optional<ScaleEstimate>& previous) {
      return scale_search_.estimate_scale(image, options, calibration, previous, thread_pool);
    };
    const ScaleEstimate scale =
        stream ? stream->update_scale(estimate_scale) : estimate_scale(std::nullopt);
    calibration.pixel_nm = scale.pixel_nm;
    calibration.is_scale_ambiguous = scale.is_ambiguous;
    calibration.is_scale_from_prior = !scale.has_detections;
  }
  return {calibration, converted};
}

void Calibrator::fit_statistics(CalibratedImage& calibrated_image, ThreadPool& thread_pool) {
  if (!model_.preprocessor->needs_full_image(calibrated_image.calibration)) return;
  const Grid grid = model_.make_grid(calibrated_image.image, calibrated_image.calibration.pixel_nm);
  check_grid(grid);
  preprocessor_.compute_feature_maps(grid, calibrated_image.calibration, thread_pool);
}

CalibratedImage Calibrator::load_tile(const Image& image, const ImageCalibration& slide_calibration,
                                      ThreadPool& thread_pool) {
  ImageCalibration calibration = slide_calibration;
  check_calibration(model_, image, calibration);
  if (calibration.pixel_nm == 0 || model_.preprocessor->needs_full_image(calibration)) {
    throw std::invalid_argument(
        "the tile's calibration has pixel_nm " + std::to_string(calibration.pixel_nm) + " and " +
        std::to_string(calibration.statistics.size()) +
        " statistics, expected the scale and statistics from calibrating the slide");
  }
  thread_pool.get_main_worker().profiler.enter_stage(Stage::kNormalize);
  const Image converted = preprocessor_.load_image(image, calibration, thread_pool);
  return {calibration, converted};
}

}  // namespace greenseg
