// Averages 8-bit RGB over each working pixel.
#pragma once

#include "preprocess/resample.h"

namespace greenseg {

class ColorResampler {
 public:
  ColorResampler(const Image& image, const Grid& grid)
      : image_(image), filter_x_(grid.x, image.width), filter_y_(grid.y, image.height) {}

  // Writes red, green, blue and a padding byte to each element of `out`. Uses the worker's arena.
  void resample_row(int y, uint32_t* out, Worker& worker) const;

 private:
  const Image& image_;
  ResamplingFilter filter_x_, filter_y_;
};

}  // namespace greenseg
