// The base class of the fluorescence preprocessors, which selects the nuclear channel and validates
// the image's modality.
#pragma once

#include "preprocess/preprocessor.h"

namespace greenseg {

class FluorescencePreprocessor : public Preprocessor {
 public:
  const Modality& get_modality() const override { return kFluorescence; }
  // If no channel is set, selects the only one that has an independent signal.
  void validate_image(const Image& image, Calibration& calibration,
                      Profiler& profiler) const override;
};

}  // namespace greenseg
