#include "preprocess/ultrasound/validation.h"

#include "preprocess/channel_sampling.h"

namespace greenseg {

void validate_ultrasound_frame(const Image& image, Profiler& profiler) {
  require_rgb_or_gray(image);
  if (image.channel_count == 1) return;
  const std::vector<ChannelSample> channels{sample_channel(image, 0, profiler),
                                            sample_channel(image, 1, profiler),
                                            sample_channel(image, 2, profiler)};
  reject_h_and_e(channels, "a grey ultrasound frame");
  const auto [min_mean, max_mean] =
      std::minmax({channels[0].mean, channels[1].mean, channels[2].mean});
  if (min_mean * 3 < max_mean) {
    throw ModalityMismatchError(
        "the image is in colour on black, but this model expects a grey ultrasound frame",
        {&kFluorescence});
  }
}

}  // namespace greenseg
