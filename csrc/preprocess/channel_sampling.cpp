#include "preprocess/channel_sampling.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>
#include <vector>

namespace greenseg {

namespace {

constexpr int kPixelsPerBlock = kSampleBlockSize * kSampleBlockSize;

// Blocks are clipped to this value, since one or two hot pixels would outweigh all the nuclei.
float find_third_highest(const float (&block)[kPixelsPerBlock]) {
  float first = -INFINITY;
  float second = first;
  float third = first;
  for (const float value : block) {
    third = std::max(third, std::min(second, value));
    second = std::max(second, std::min(first, value));
    first = std::max(first, value);
  }
  return third;
}

}  // namespace

ChannelSample sample_channel(const Image& image, int channel, Profiler& profiler,
                             float zero_replacement) {
  ChannelSample sample;
  double noise_energy = 0;
  const int step_x = std::max(image.width / kSampleGridSize, kSampleBlockSize);
  const int step_y = std::max(image.height / kSampleGridSize, kSampleBlockSize);
  image.dispatch_sample_type([&](auto type) {
    for (int y = 0; y < image.height; y += step_y) {
      ++sample.row_count;
      for (int x = 0; x < image.width; x += step_x) {
        float block[kPixelsPerBlock];
        for (int dy = 0; dy < kSampleBlockSize; ++dy) {
          const auto* row =
              image.get_samples<decltype(type)>(std::min(y + dy, image.height - 1), channel);
          for (int dx = 0; dx < kSampleBlockSize; ++dx) {
            const float value = row[std::min(x + dx, image.width - 1) * image.pixel_stride];
            block[dy * kSampleBlockSize + dx] = value == 0 ? zero_replacement : value;
          }
        }
        const float clip_value = find_third_highest(block);
        double sum = 0;
        double checkerboard_sum = 0;
        for (int i = 0; i < kPixelsPerBlock; ++i) {
          const double value = std::min(block[i], clip_value);
          sum += value;
          checkerboard_sum += (i / kSampleBlockSize ^ i) & 2 ? value : -value;
        }
        sample.block_sums.push_back(sum);
        sample.mean += sum;
        noise_energy += checkerboard_sum * checkerboard_sum;
      }
    }
  });
  const double block_count = static_cast<double>(sample.block_sums.size());
  sample.mean /= block_count;
  for (double& value : sample.block_sums) {
    value -= sample.mean;
    sample.contrast += value * value;
  }
  sample.contrast = std::sqrt(sample.contrast / block_count);
  sample.noise = std::sqrt(noise_energy / block_count);
  profiler.add_ops(OpCount{2, 10, 10} * (kPixelsPerBlock * sample.block_sums.size()));
  return sample;
}

double compute_correlation(const ChannelSample& a, const ChannelSample& b) {
  double sum = 0;
  for (size_t i = 0; i < a.block_sums.size(); ++i) sum += a.block_sums[i] * b.block_sums[i];
  return sum / (static_cast<double>(a.block_sums.size()) * a.contrast * b.contrast);
}

void reject_h_and_e(const std::vector<ChannelSample>& channels, const char* expected_content) {
  if (channels.size() != 3) return;
  const ChannelSample& red = channels[0];
  const ChannelSample& green = channels[1];
  const ChannelSample& blue = channels[2];
  if (std::min(red.mean, blue.mean) > 1.02 * green.mean && green.mean > 0.25 * blue.mean &&
      red.mean > 2 * red.contrast && green.contrast > kMinContrastToNoise * green.noise &&
      compute_correlation(red, green) > 0.5) {
    throw ModalityMismatchError(
        std::string("the image looks like bright-field H&E, but this model expects ") +
            expected_content,
        {&kHAndE});
  }
}

void require_rgb_or_gray(const Image& image) {
  if (image.channel_count == 1 || image.channel_count == 3) return;
  throw ModalityMismatchError("the image has " + std::to_string(image.channel_count) +
                                  " channels, but this model expects red, green and blue",
                              {&kFluorescence});
}

}  // namespace greenseg
