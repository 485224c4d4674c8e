#include "preprocess/brightfield/validation.h"

#include "preprocess/brightfield/hues.h"
#include "preprocess/channel_sampling.h"

namespace greenseg {

void BrightfieldPreprocessor::validate_image(const Image& image, Calibration& calibration,
                                             Profiler& profiler) const {
  require_rgb_or_gray(image);
  if (!calibration.intensity_scaling) calibration.intensity_scaling = compute_uint8_scaling(image);
  const ColorSamples samples(image, *calibration.intensity_scaling);
  profiler.add_ops(ColorSamples::kOpsPerSample * samples.colors.size());
  if (samples.get_white_level() < kMinIlluminatedLevel) return;
  const std::vector<Rgb>& colors = samples.colors;
  const Rgb& white = samples.white_point;
  const auto is_tissue = [&](const Rgb& color) {
    return color[0] + color[1] + color[2] < (white[0] + white[1] + white[2]) * 3 / 4;
  };
  // A blank image is accepted.
  if (std::count_if(colors.begin(), colors.end(), is_tissue) < kMinTissueSampleCount) return;
  const int min_white = std::min({white[0], white[1], white[2]});
  const int max_white = std::max({white[0], white[1], white[2]});
  const bool is_gray = std::all_of(colors.begin(), colors.end(), [](const Rgb& color) {
    return color[0] == color[1] && color[1] == color[2];
  });

  const size_t illuminated_count =
      std::count_if(colors.begin(), colors.end(), [&](const Rgb& color) {
        return (color[0] + color[1] + color[2]) * 4 > white[0] + white[1] + white[2];
      });
  const size_t saturated_count = std::count_if(colors.begin(), colors.end(), [&](const Rgb& color) {
    const auto [low, high] = std::minmax({color[0], color[1], color[2]});
    return high * 4 > max_white && low * 4 < high;
  });
  // Even an image taken through an eyepiece is illuminated over more than a quarter of its area.
  if (is_gray || min_white * 4 < max_white || illuminated_count * 4 < colors.size() ||
      saturated_count * 3 > illuminated_count * 2) {
    const std::string expected = ", but this model expects a colour bright-field image";
    if (is_gray)
      throw ModalityMismatchError("the image is grey" + expected, {&kFluorescence, &kUltrasound});
    throw ModalityMismatchError("the image is colour on black" + expected, {&kFluorescence});
  }

  const HueCounts hues(samples);
  profiler.add_ops(OpCount{30, 24, 24} *
                   colors.size());  // covers the tests above and the hue counts
  const bool expects_dab = &get_modality() == &kImmunostain;
  const Modality* other_modality = expects_dab ? &kHAndE : &kImmunostain;
  const StainEvidence mismatch = expects_dab ? hues.get_eosin_evidence() : hues.get_dab_evidence();
  if (mismatch == StainEvidence::kWeak) calibration.suspected_modality = other_modality;
  if (mismatch != StainEvidence::kStrong) return;
  throw ModalityMismatchError(
      expects_dab ? "the image is pink and purple, but this model expects haematoxylin and DAB"
                  : "the image is brown and blue, as with DAB, but this model expects H&E",
      {other_modality});
}

bool BrightfieldPreprocessor::is_overexposed(const Image& image, const Calibration& calibration,
                                             Profiler& profiler) const {
  // The background may be pure white, but stained tissue should not be clipped in any channel.
  int stained_count = 0;
  int clipped_count = 0;
  profiler.enter_stage(Stage::kNormalize);
  const ColorSamples samples(image, *calibration.intensity_scaling);
  profiler.add_ops(ColorSamples::kOpsPerSample * samples.colors.size());
  for (const Rgb& color : samples.colors) {
    const auto [low, high] = std::minmax({color[0], color[1], color[2]});
    stained_count += low < 220;
    clipped_count += low < 220 && high >= 254;
  }
  return clipped_count >= kMinTissueSampleCount && 2 * clipped_count > stained_count;
}

}  // namespace greenseg
