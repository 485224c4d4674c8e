// The inputs and the output of calibration, which decides all that applies to an image as a whole.
#pragma once

#include "model/model.h"

namespace greenseg {

// The preprocessor's calibration, and the evidence from which quality warnings are derived.
struct ImageCalibration : Calibration {
  bool is_modality_mismatch = false;  // Validation failed, and the failure was overridden.
  bool is_scale_ambiguous = false;    // Distant scales have similar support.
  bool is_scale_from_prior = false;   // No detected object supports the scale.
};

struct CalibrationOptions {
  std::optional<double> pixel_size_um;
  std::optional<double> diameter_px;
  std::optional<double> magnification;  // The objective's. It is only a prior for the scale search.
  std::optional<int> channel;           // The nuclear channel of a fluorescence image.
  bool force = false;                   // Turns a modality mismatch from an error into a warning.
  // Supplies the channel and the scale unless the fields above do. A slide's tile also takes its
  // intensity scaling and statistics from it.
  std::optional<ImageCalibration> calibration;
};

// Returns the pixel size that the arguments determine, or 0 if it must be estimated. Throws
// std::invalid_argument for a value outside the model's range.
double get_given_pixel_nm(const Model& model, std::optional<double> pixel_size_um,
                          std::optional<double> diameter_px);

// Returns the channel and the scale that `options` determine, with the evidence that belongs to
// them. An undetermined channel is -1, and an undetermined pixel_nm is 0.
ImageCalibration get_given_calibration(const Model& model, const CalibrationOptions& options);

// Throws std::invalid_argument for options that are invalid for every image.
void check_calibration_options(const Model& model, const CalibrationOptions& options);

// Throws std::invalid_argument unless `model` can read `image` with `calibration`.
void check_calibration(const Model& model, const Image& image, const Calibration& calibration);

}  // namespace greenseg
