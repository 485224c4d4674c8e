// Selects one channel and one nucleus diameter for all planes of a stack.
#pragma once

#include "session/session.h"

namespace greenseg {

// The number of planes on which a stack's calibration and focus are evaluated.
constexpr int kEvaluatedPlaneCount = 3;

struct StackCalibration : CalibrationResult {
  double diameter_px;  // Unlike pixel_nm, it is not clamped to the model's range.
};

// Estimates what `options` leave undetermined from the planes with the strongest signal.
StackCalibration calibrate_stack(Session& session, const ImageReader& read_plane, int plane_count,
                                 const Options& options);

}  // namespace greenseg
