// The imaging modalities. Several preprocessors may read the same modality.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

namespace greenseg {

// The quantity that determines a model's working scale.
enum class ScaleBasis { kPixelSize, kDiameter, kFrame };

struct Modality {
  const char* name;
  ScaleBasis scale_basis;
  bool is_single_channel;
  double min_sharpness;  // an image with a lower sharpness is out of focus
};

inline constexpr Modality kHAndE{"h&e", ScaleBasis::kPixelSize, false, 0.195};
inline constexpr Modality kImmunostain{"ihc", ScaleBasis::kPixelSize, false, 0.195};
inline constexpr Modality kFluorescence{"fluorescence", ScaleBasis::kDiameter, true, 0.13};
inline constexpr Modality kUltrasound{"ultrasound", ScaleBasis::kFrame, false, 0};

// Thrown for a valid image that the model would segment incorrectly. Each caller appends a hint
// that suits its interface.
struct ModalityMismatchError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
  ModalityMismatchError(const std::string& message, std::vector<const Modality*> modalities)
      : std::invalid_argument(message), suspected_modalities(std::move(modalities)) {}

  std::vector<const Modality*> suspected_modalities;
  bool needs_channel = false;  // the image is accepted if the caller selects a channel
  // Whether an overexposed image of the right modality fails the same test.
  bool may_be_overexposed = false;
};

}  // namespace greenseg
