#include "session/options.h"

#include "base/number_formatting.h"

namespace greenseg {

void check_options(const Model& model, const Options& options) {
  check_thread_count(options.threads);
  check_energy_options(options.energy);
  check_calibration_options(model, options);
  options.positive.validate_for_modality(model.preprocessor->get_modality());
  if (options.ring_px != 0 && model.get_scale_basis() == ScaleBasis::kFrame) {
    throw std::invalid_argument("the ring is " + format_number(options.ring_px) +
                                " px wide, but this model detects no nuclei and takes no ring");
  }
  if (options.ring_px != 0 && !(options.ring_px >= 1 && options.ring_px <= kMaxRingWidthPx)) {
    throw std::invalid_argument("the ring is " + format_number(options.ring_px) +
                                " px wide, expected 1 to " + format_number(kMaxRingWidthPx));
  }
  if (options.classes && !model.classifier)
    throw std::invalid_argument(
        "classes is set, but this model has no classes; expected a model with a classifier");
  if (options.appearances && !model.can_learn_classes()) {
    throw std::invalid_argument(std::string("appearances is set, but this ") +
                                model.preprocessor->get_modality().name +
                                " model cannot learn classes");
  }
}

Options make_detection_options(const Options& options,
                               const CalibrationOptions& calibration_options) {
  Options detection_options;
  static_cast<CalibrationOptions&>(detection_options) = calibration_options;
  detection_options.threads = options.threads;
  detection_options.scratch_bytes = options.scratch_bytes;
  detection_options.energy = options.energy;
  return detection_options;
}

}  // namespace greenseg
