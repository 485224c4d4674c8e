// Contours that follow pixel edges, so that the area they enclose equals the pixel count.
#pragma once

#include "base/rle_mask.h"

namespace greenseg {

// Contour i has vertices [starts[i], starts[i + 1]), and does not repeat its first vertex. Contours
// are sorted by id. If an id is one 4-connected component, its first contour is the exterior and
// the others are holes. No contour touches itself, so together they form a valid polygon.
struct Contours {
  std::vector<uint32_t> ids;
  std::vector<uint32_t> starts{0};
  std::vector<int32_t> vertices;  // (x, y) pairs, relative to the image's top-left corner
};

Contours trace_contours(const uint32_t* labels, int width, int height);

// Sets each object's boundary pixels to its color, in an RGB image of the same size as `labels`.
// `colors` has `color_count` entries, starting at id 1. Higher ids use the last entry.
void draw_edges(const uint32_t* labels, int width, int height, const uint8_t* colors,
                uint32_t color_count, uint8_t* rgb);

// Returns the pixels of `box` whose centers are inside an odd number of contours. This inverts
// trace_contours, and accepts any polygons.
RleMask rasterize_contours(const uint32_t* starts, size_t contour_count, const double* vertices,
                           Box box);

// Writes each id to the unlabeled pixels inside its contours, which must be consecutive.
void fill_contours(const uint32_t* ids, const uint32_t* starts, size_t contour_count,
                   const double* vertices, uint32_t* labels, int width, int height);

}  // namespace greenseg
