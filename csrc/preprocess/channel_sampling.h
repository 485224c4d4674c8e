// Sparse samples of one channel, from which the validators infer the modality of an image.
#pragma once

#include <algorithm>
#include <cmath>

#include "base/image.h"
#include "base/profiler.h"
#include "preprocess/modality.h"

namespace greenseg {

constexpr int kSampleGridSize = 48;  // the approximate number of sampled blocks per axis
constexpr int kSampleBlockSize = 4;  // pixels per side
constexpr double kMinContrastToNoise = 1.5;

struct ChannelSample {
  std::vector<double> block_sums;  // with `mean` subtracted
  size_t row_count = 0;
  double mean = 0;
  double contrast = 0;  // the standard deviation of the block sums
  double noise = 0;     // the contrast that noise alone would produce

  double compute_signal() const {
    return std::sqrt(std::max(contrast * contrast - noise * noise, 0.0));
  }
};

// Pixel values of zero are read as `zero_replacement`.
ChannelSample sample_channel(const Image& image, int channel, Profiler& profiler,
                             float zero_replacement = 0);

double compute_correlation(const ChannelSample& a, const ChannelSample& b);

// Throws ModalityMismatchError if the image looks like H&E: pink or purple, and bright in all three
// channels throughout. `expected_content` completes the error message.
void reject_h_and_e(const std::vector<ChannelSample>& channels, const char* expected_content);

// Throws ModalityMismatchError unless the image has 1 or 3 channels.
void require_rgb_or_gray(const Image& image);

}  // namespace greenseg
