#include "measure/tissue.h"

#include <cmath>

#include "preprocess/stain_matrix.h"

namespace greenseg {
namespace {

constexpr int kSamplesPerSide = 4;  // Of a block.
// Radii in blocks. Closing adds gaps of up to twice kClosingRadius to the tissue.
constexpr int kWhitePointRadius = 6;
constexpr int kClosingRadius = 2;
constexpr int kInkRadius = 2;
// A block with no brighter sample in any color is black ink or is not illuminated.
constexpr int kMinLitIntensity = 40;
// Differences of optical density, in units of 1 / kDensityOne.
constexpr int kMinChroma = 36;
constexpr int kMinEosinDifference = 60;
constexpr int kMinTextureRange = 40;
constexpr int kMinBlueInkDifference = 700;
constexpr int kMinGreenInkDifference = 200;

// Bright-field content is darker than this fraction of the background in some color.
constexpr double kMaxContentTransmission = 0.9;
// Fluorescent content exceeds the background by this multiple of its noise.
constexpr double kMinContentSignalToNoise = 8;
// The minimum side of a block on a preview, in its pixels, which bounds the memory.
constexpr int kMinPreviewBlockSize = 2;

using BlockMap = std::vector<uint8_t>;
using ColorBlockMaps = std::array<BlockMap, 3>;

// Reduces the square of the given radius around each block with `combine`.
template <class Combine>
BlockMap filter_blocks(const BlockMap& blocks, int column_count, int radius, Combine combine) {
  const int row_count = static_cast<int>(blocks.size() / column_count);
  const auto combine_rows = [&](uint8_t* __restrict target, const uint8_t* source, int count) {
    for (int x = 0; x < count; ++x) target[x] = combine(target[x], source[x]);
  };
  BlockMap horizontal = blocks;
  for (size_t offset = 0; offset < blocks.size(); offset += column_count) {
    for (int step = 1; step <= std::min(radius, column_count - 1); ++step) {
      combine_rows(&horizontal[offset], &blocks[offset + step], column_count - step);
      combine_rows(&horizontal[offset + step], &blocks[offset], column_count - step);
    }
  }
  BlockMap filtered = horizontal;
  for (int y = 0; y < row_count; ++y) {
    for (int row = std::max(y - radius, 0); row <= std::min(y + radius, row_count - 1); ++row) {
      combine_rows(&filtered[size_t(y) * column_count], &horizontal[size_t(row) * column_count],
                   column_count);
    }
  }
  return filtered;
}

BlockMap dilate_blocks(const BlockMap& blocks, int column_count, int radius) {
  return filter_blocks(blocks, column_count, radius,
                       [](uint8_t a, uint8_t b) { return std::max(a, b); });
}

BlockMap erode_blocks(const BlockMap& blocks, int column_count, int radius) {
  return filter_blocks(blocks, column_count, radius,
                       [](uint8_t a, uint8_t b) { return std::min(a, b); });
}

// Returns kSamplesPerSide source coordinates for each block of `axis`.
std::vector<int> compute_sample_coordinates(const GridAxis& axis, int size) {
  std::vector<int> coordinates;
  for (int64_t i = kSamplesPerSide * axis.first_index;
       i < kSamplesPerSide * (axis.first_index + axis.count); ++i) {
    const int64_t coordinate =
        (2 * i + 1) * axis.spacing / (2 * kSamplesPerSide * kSpacingOne) - axis.origin;
    coordinates.push_back(static_cast<int>(std::clamp<int64_t>(coordinate, 0, size - 1)));
  }
  return coordinates;
}

void sample_blocks(const Image& rgb, const Grid& grid, ColorBlockMaps& means,
                   ColorBlockMaps& maxima) {
  const std::vector<int> xs = compute_sample_coordinates(grid.x, rgb.width);
  const std::vector<int> ys = compute_sample_coordinates(grid.y, rgb.height);
  for (int c = 0; c < 3; ++c) {
    means[c].resize(grid.size());
    maxima[c].resize(grid.size());
  }
  size_t block = 0;
  for (size_t row = 0; row < ys.size(); row += kSamplesPerSide) {
    for (size_t column = 0; column < xs.size(); column += kSamplesPerSide, ++block) {
      int sums[3] = {};
      uint8_t max_values[3] = {};
      for (int dy = 0; dy < kSamplesPerSide; ++dy) {
        for (int dx = 0; dx < kSamplesPerSide; ++dx) {
          const uint8_t* pixel = rgb.get_row(ys[row + dy]) + 3 * xs[column + dx];
          for (int c = 0; c < 3; ++c) {
            sums[c] += pixel[c];
            max_values[c] = std::max(max_values[c], pixel[c]);
          }
        }
      }
      for (int c = 0; c < 3; ++c) {
        means[c][block] = sums[c] / (kSamplesPerSide * kSamplesPerSide);
        maxima[c][block] = max_values[c];
      }
    }
  }
}

// Returns each pixel's darkest color (bright field) or brightest channel. NaN counts as 0.
std::vector<float> project_channels(const Image& image, bool is_brightfield) {
  const int channel_count = is_brightfield ? std::min(image.channel_count, 3) : image.channel_count;
  std::vector<float> intensities(image.size());
  image.dispatch_sample_type([&](auto type) {
    for (int y = 0; y < image.height; ++y) {
      float* output = &intensities[size_t(y) * image.width];
      for (int channel = 0; channel < channel_count; ++channel) {
        const auto* samples = image.get_samples<decltype(type)>(y, channel);
        for (int x = 0; x < image.width; ++x) {
          float value = samples[x * image.pixel_stride];
          if (std::isnan(value)) value = 0;
          if (channel > 0)
            value = is_brightfield ? std::min(output[x], value) : std::max(output[x], value);
          output[x] = value;
        }
      }
    }
  });
  return intensities;
}

// Interpolates linearly between the two nearest ranks. Reorders `values`.
double compute_quantile(std::vector<float>& values, double fraction) {
  const double rank = fraction * static_cast<double>(values.size() - 1);
  const auto lower = values.begin() + static_cast<ptrdiff_t>(rank);
  std::nth_element(values.begin(), lower, values.end());
  if (lower + 1 == values.end()) return *lower;
  const double upper_value = *std::min_element(lower + 1, values.end());
  return *lower + (rank - std::floor(rank)) * (upper_value - *lower);
}

}  // namespace

void TissueDetector::detect_tissue(const Image& rgb, int64_t spacing, Profiler& profiler) {
  block_spacing_ = spacing * kBlockSize;
  const Grid grid = make_working_grid(rgb, block_spacing_, 1);
  first_column_ = grid.x.first_index;
  first_row_ = grid.y.first_index;
  column_count_ = grid.x.count;
  ColorBlockMaps means, maxima, backgrounds, nearby_maxima;
  sample_blocks(rgb, grid, means, maxima);
  for (int c = 0; c < 3; ++c) {
    white_point_[c] = dilate_blocks(maxima[c], column_count_, kWhitePointRadius);
    backgrounds[c] = dilate_blocks(means[c], column_count_, kWhitePointRadius);
    nearby_maxima[c] = dilate_blocks(maxima[c], column_count_, 1);
  }
  const BlockMap min_green = erode_blocks(means[1], column_count_, kWhitePointRadius);

  static const std::array<int32_t, 256> densities = make_density_table(kFlare);
  BlockMap is_stained(grid.size());
  BlockMap is_ink(grid.size());
  for (size_t i = 0; i < grid.size(); ++i) {
    const auto get_densities = [&](const ColorBlockMaps& colors) {
      return std::array{densities[colors[0][i]], densities[colors[1][i]], densities[colors[2][i]]};
    };
    const auto mean = get_densities(means);
    const auto background = get_densities(backgrounds);
    const auto brightest = get_densities(nearby_maxima);
    const int red = mean[0] - background[0];
    const int green = mean[1] - background[1];
    const int blue = mean[2] - background[2];
    const auto [low, high] = std::minmax({red, green, blue});
    // Dust, shading and black ink are gray, and no stain transmits more green than red and blue.
    const bool has_chroma = high - low > kMinChroma + high / 10 && green > low;
    // Deep inside tissue the local background is tissue too, so eosin is also tested absolutely.
    // The texture test excludes an empty slide under pink illumination.
    const bool has_eosin = mean[1] > mean[0] + kMinEosinDifference &&
                           2 * mean[1] > mean[0] + mean[2] + 2 * kMinEosinDifference &&
                           densities[min_green[i]] > background[1] + kMinTextureRange;
    is_stained[i] = has_chroma || has_eosin;
    // Some pixels between nuclei are nearly white or pink, whereas ink tints every pixel.
    is_ink[i] = std::max({nearby_maxima[0][i], nearby_maxima[1][i], nearby_maxima[2][i]}) <
                    kMinLitIntensity ||
                brightest[0] > brightest[2] + kMinBlueInkDifference ||
                std::min(brightest[0], brightest[2]) > brightest[1] + kMinGreenInkDifference;
  }
  is_ink = dilate_blocks(is_ink, column_count_, kInkRadius);
  is_tissue_ = erode_blocks(dilate_blocks(is_stained, column_count_, kClosingRadius), column_count_,
                            kClosingRadius);
  for (size_t i = 0; i < grid.size(); ++i) is_tissue_[i] &= !is_ink[i];
  profiler.add_ops(OpCount{420, 560} * grid.size());
}

Rgb TissueDetector::get_white_point(int x, int y) const {
  const size_t block = get_block_index(x, y);
  return {white_point_[0][block], white_point_[1][block], white_point_[2][block]};
}

int64_t TissueDetector::compute_area(const RleMask& mask) const {
  int64_t area = 0;
  // Most runs repeat the run above within one row of blocks, so the latest run's area is cached.
  Run cached_run{-1, 0, 0};
  int64_t run_area = 0;
  for (const Run& run : mask) {
    const int row = static_cast<int>(get_block_row(run.y));
    if (row != cached_run.y || run.begin != cached_run.begin || run.end != cached_run.end) {
      cached_run = {row, run.begin, run.end};
      run_area = 0;
      int64_t x = run.begin;
      for (int64_t column = get_block_column(run.begin); x < run.end; ++column) {
        const int64_t block_end = std::min<int64_t>(
            ceil_div((first_column_ + column + 1) * block_spacing_ - kSpacingOne / 2, kSpacingOne),
            run.end);
        if (block_end <= x) continue;
        if (is_tissue_[size_t(row) * column_count_ + column]) run_area += block_end - x;
        x = block_end;
      }
    }
    area += run_area;
  }
  return area;
}

void compute_content_mask(const Image& image, bool is_brightfield, bool* mask) {
  const std::vector<float> intensities = project_channels(image, is_brightfield);
  std::vector<float> ranked = intensities;
  if (is_brightfield) {
    const double threshold = kMaxContentTransmission * compute_quantile(ranked, 0.99);
    for (size_t i = 0; i < intensities.size(); ++i) mask[i] = intensities[i] < threshold;
    return;
  }
  const double background = compute_quantile(ranked, 0.3);
  const double noise = background - compute_quantile(ranked, 0.05);
  const double threshold = background + kMinContentSignalToNoise * noise;
  for (size_t i = 0; i < intensities.size(); ++i) mask[i] = intensities[i] > threshold;
}

void compute_tissue_mask(const Image& preview, bool is_brightfield, int64_t spacing, bool* mask) {
  if (is_brightfield && preview.is_packed_rgb()) {
    TissueDetector tissue;
    Profiler profiler;
    tissue.detect_tissue(
        preview, std::max(spacing, kMinPreviewBlockSize * kSpacingOne / TissueDetector::kBlockSize),
        profiler);
    for (int y = 0; y < preview.height; ++y) {
      for (int x = 0; x < preview.width; ++x)
        mask[size_t(y) * preview.width + x] = tissue.is_tissue(x, y);
    }
    if (std::find(mask, mask + preview.size(), true) != mask + preview.size()) return;
  }
  compute_content_mask(preview, is_brightfield, mask);
}

}  // namespace greenseg
