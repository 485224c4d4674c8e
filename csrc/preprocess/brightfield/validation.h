// The base class of the color bright-field preprocessors, which validates the image's modality.
#pragma once

#include "preprocess/preprocessor.h"

namespace greenseg {

class BrightfieldPreprocessor : public Preprocessor {
 public:
  const Modality& get_modality() const override { return kHAndE; }
  void validate_image(const Image& image, Calibration& calibration,
                      Profiler& profiler) const override;
  bool is_overexposed(const Image& image, const Calibration& calibration,
                      Profiler& profiler) const override;
};

}  // namespace greenseg
