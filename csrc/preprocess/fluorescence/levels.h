// Converts one fluorescence channel to three maps of its intensity above the local background.
#pragma once

#include <optional>

#include "preprocess/resample.h"

namespace greenseg {

struct GlobalNormalizationSettings {
  int fine_block_size;  // working pixels per side, averaged to estimate the background and range
  int min_range;        // in the source's integer levels
  int min_signal_to_noise;  // in thousandths; the range is at least this times the noise
};

constexpr int kLinearSpan = 150;  // levels of the linear map from the background to the range

// Converts a value of the signal-to-noise map to standard deviations above the background.
double decode_signal_to_noise(int map_value);

// Both values are at the working scale, in the units of resample_gray().
struct SignalLevels {
  int32_t range;  // the intensity of a bright nucleus above its background
  int32_t noise;  // the standard deviation of a pixel
};

// Returns the side, in working pixels, of the blocks on which the background is estimated.
inline int get_coarse_block_size(const GlobalNormalizationSettings& settings) {
  return 4 * settings.fine_block_size;
}

// The radius of the background's receptive field, in coarse blocks.
constexpr int kGlobalBackgroundRadiusBlocks = 7;

class GlobalFluorescenceNormalizer {
 public:
  // Writes three maps: log(signal / range), log(signal / noise) and signal / range. If `levels` is
  // empty, fits it, and returns false if the image contains only noise.
  bool compute_maps(GrayImage source, const Grid& grid, const GlobalNormalizationSettings& settings,
                    std::optional<SignalLevels>& levels, const FeatureMap* maps, ThreadPool& pool);

 private:
  ScratchBuffer<int32_t> values_;
};

}  // namespace greenseg
