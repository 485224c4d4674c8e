// Tissue detection, and the test for blank areas that precedes it on a slide.
#pragma once

#include "base/grid.h"
#include "base/profiler.h"
#include "base/rle_mask.h"
#include "preprocess/brightfield/samples.h"

namespace greenseg {

// Separates stained tissue from background and ink in a bright-field image, and estimates the local
// white point. Both are computed on coarse blocks from their neighborhoods only, so a tile gives
// the same result as the full image.
class TissueDetector {
 public:
  static constexpr int kBlockSize = 8;  // In working pixels.
  // No pixel beyond this many working pixels affects a block.
  static constexpr int kReceptiveFieldRadius = 12 * kBlockSize;

  // `rgb` is 8-bit RGB, and `spacing` is that of the working grid.
  void detect_tissue(const Image& rgb, int64_t spacing, Profiler& profiler);

  // Coordinates are source pixels from the slide's top-left corner, and must lie within the image.
  Rgb get_white_point(int x, int y) const;
  bool is_tissue(int x, int y) const { return is_tissue_[get_block_index(x, y)]; }
  int64_t compute_area(const RleMask& mask) const;

 private:
  size_t get_block_column(int x) const {
    return (x * kSpacingOne + kSpacingOne / 2) / block_spacing_ - first_column_;
  }
  size_t get_block_row(int y) const {
    return (y * kSpacingOne + kSpacingOne / 2) / block_spacing_ - first_row_;
  }
  size_t get_block_index(int x, int y) const {
    return get_block_row(y) * column_count_ + get_block_column(x);
  }

  int64_t block_spacing_ = 1;
  int64_t first_column_ = 0;
  int64_t first_row_ = 0;
  int column_count_ = 0;
  std::array<std::vector<uint8_t>, 3> white_point_;
  std::vector<uint8_t> is_tissue_;
};

// Sets `mask` for each pixel that is darker (bright field) or brighter (fluorescence) than the
// background. It ignores hue, so that an area that may contain an object never counts as blank. An
// image that is all tissue has no background, but its nuclei still differ from the other pixels.
void compute_content_mask(const Image& image, bool is_brightfield, bool* mask);

// Sets `mask` for each tissue pixel of a downsampled preview, in which a working pixel spans
// `spacing`. An image without stain (gray, or fluorescence) gets its content mask instead.
void compute_tissue_mask(const Image& preview, bool is_brightfield, int64_t spacing, bool* mask);

}  // namespace greenseg
