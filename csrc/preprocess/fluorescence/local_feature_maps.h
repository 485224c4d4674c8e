// Converts one fluorescence channel to feature maps that depend only on each pixel's neighborhood,
// and not on the image's unit or sample type.
#pragma once

#include "preprocess/fluorescence/local_background.h"

namespace greenseg {

// The first three maps hold a pixel's intensity above the background, with zero at -96:
//   0  logarithmic, relative to the local foreground contrast;
//   1  logarithmic, relative to the local noise;
//   2  linear, relative to the peak within half a nuclear diameter.
// The last two hold that peak, at 16 levels per octave and with one value per fine block:
//   3  relative to the foreground contrast, which is at 0;
//   4  relative to the background contrast, which is at -64.
constexpr int kLocalFluorescenceMapCount = 5;

// The receptive field radius in working pixels. Despeckling and resampling add two source pixels.
constexpr int kLocalFluorescenceRadius = (kLocalBackgroundRadiusBlocks + 2) * kCoarseBlockSize;

class LocalFluorescenceNormalizer {
 public:
  // Runs once per image. Throws std::invalid_argument if a sample is NaN or infinite.
  void load_channel(const Image& image, int channel, ThreadPool& pool);

  // Computes the maps of any part of the last loaded channel, at any scale. A tile's maps equal
  // those of the full image if both grids start on multiples of kCoarseBlockSize.
  void compute_maps(const Grid& grid, const FeatureMap* maps, ThreadPool& pool);

 private:
  ScratchBuffer<float> source_buffer_, resampled_buffer_;
  FloatImage source_;
};

}  // namespace greenseg
