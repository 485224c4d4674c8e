// Rasterizes shapes to the pixels whose centers lie inside them.
#pragma once

#include "base/grid.h"
#include "base/rle_mask.h"

namespace greenseg {

constexpr int kMaxVertexCount = 32;

// Vertices are in 1/256 pixel, relative to the center of the first pixel.
void fill_polygon(const Point* vertices, int vertex_count, int width, int height, RleMask& mask);

template <int kVertexCount>
void fill_polygon(const Point (&vertices)[kVertexCount], int width, int height, RleMask& mask) {
  static_assert(kVertexCount <= kMaxVertexCount,
                "kVertexCount exceeds kMaxVertexCount, the capacity for one row's edge crossings");
  fill_polygon(vertices, kVertexCount, width, height, mask);
}

// Converts a mask on the working grid to a mask of the image's source pixels.
void resample_mask_to_source(const RleMask& working_mask, const Grid& grid, const Image& image,
                             RleMask& source_mask);

}  // namespace greenseg
