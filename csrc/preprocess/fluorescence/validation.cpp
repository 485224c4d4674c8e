#include "preprocess/fluorescence/validation.h"

#include "preprocess/channel_sampling.h"
#include "preprocess/fluorescence/uint16_conversion.h"

namespace greenseg {
namespace {

constexpr double kOneGrayLevel = kSampleBlockSize * kSampleBlockSize;  // in units of a block sum
// A signal below this fraction of the strongest channel's is bleed-through or a JPEG artifact.
constexpr double kMinRelativeSignal = 0.3;
constexpr double kSameStainCorrelation = 0.8;  // one stain displayed in a mixed color
constexpr double kDuplicateCorrelation = 1 - 1e-9;
// In an inverted image, values extend this many times further below the background than above it.
constexpr double kMinInversionRatio = 3;
constexpr int kMinSpotCount = 12;  // runs of dark blocks

// Throws ModalityMismatchError for many small dark spots on a background that nothing exceeds. The
// border and wide dark areas are ignored, since an empty image may have shading, an aperture or
// gaps between stitched tiles.
void reject_inverted_image(const Image& image, int channel, Profiler& profiler) {
  const int left = image.width / 8;
  const int top = image.height / 8;
  const ChannelSample center = sample_channel(
      image.crop({left, top, image.width - 2 * left, image.height - 2 * top}), channel, profiler);
  if (!std::isfinite(center.mean)) return;  // a later stage reports the non-finite values
  std::vector<double> sums = center.block_sums;
  const auto median = sums.begin() + sums.size() / 2;
  const auto percentile_1 = sums.begin() + sums.size() / 100;
  std::nth_element(sums.begin(), median, sums.end());
  std::nth_element(sums.begin(), percentile_1, median);
  const double background = *median;
  const double lower_tail = background - *percentile_1;
  const double upper_tail = *std::max_element(median, sums.end()) - background;
  const double rounding_error = image.sample_type == SampleType::kFloat32 ? 0 : 2 * kOneGrayLevel;
  if (lower_tail <= kMinInversionRatio * std::max({upper_tail, center.noise, rounding_error}))
    return;
  const size_t column_count = sums.size() / center.row_count;
  int dark_count = 0;
  int spot_count = 0;
  size_t run_length = 0;
  for (size_t i = 0; i < sums.size(); ++i) {
    const bool is_dark = center.block_sums[i] < background - lower_tail / 2;
    // A spot is a run that touches neither end of its row.
    spot_count += !is_dark && run_length > 0 && run_length < i % column_count;
    run_length = is_dark ? run_length + 1 : 0;
    dark_count += is_dark;
  }
  if (spot_count < kMinSpotCount || dark_count > spot_count * kSampleGridSize / 8) return;
  ModalityMismatchError error(
      "the image has dark spots on a bright background, but this model expects bright nuclei on a "
      "dark background; invert the image, unless it is only overexposed");
  error.may_be_overexposed = true;
  throw error;
}

}  // namespace

void FluorescencePreprocessor::validate_image(const Image& image, Calibration& calibration,
                                              Profiler& profiler) const {
  const std::string channel_range = "0 to " + std::to_string(image.channel_count - 1);
  if (calibration.channel >= 0) return;

  std::vector<ChannelSample> channels;
  for (int index = 0; index < image.channel_count; ++index) {
    channels.push_back(
        sample_channel(image, index, profiler, estimate_zero_replacement(image, index)));
  }

  const auto strongest = std::max_element(channels.begin(), channels.end(),
                                          [](auto& a, auto& b) { return a.contrast < b.contrast; });
  calibration.channel = static_cast<int>(strongest - channels.begin());
  reject_h_and_e(channels, "bright nuclei on a dark background");
  // Only the channels of 8-bit RGB have a common scale; a camera's raw channels differ in exposure.
  const bool is_rgb8 = image.sample_type == SampleType::kUint8 && image.channel_count == 3;
  const double min_signal =
      is_rgb8 ? std::max(kMinRelativeSignal * strongest->compute_signal(), kOneGrayLevel) : 0;
  // Unless there are three channels, similar channels may be the slices of a stack.
  const double min_correlation =
      image.channel_count == 3 ? kSameStainCorrelation : kDuplicateCorrelation;
  for (const ChannelSample& other : channels) {
    if (&other != &*strongest && other.contrast > kMinContrastToNoise * other.noise &&
        other.compute_signal() > min_signal &&
        compute_correlation(other, *strongest) < min_correlation) {
      ModalityMismatchError error(
          "the image has " + std::to_string(image.channel_count) +
          " channels with different content, but this model reads one, from " + channel_range);
      error.needs_channel = true;
      throw error;
    }
  }
  reject_inverted_image(image, calibration.channel, profiler);
}

}  // namespace greenseg
