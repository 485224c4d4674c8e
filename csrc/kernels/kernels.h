// The inner loops, as one table of functions for each instruction set.
//
// Kernels operate on planes: int8 images in one arena, all with a row stride of kStride, so that
// the tap (plane, dy, dx) is a constant offset from a pixel's address. A kernel may read and write
// up to kSpareRows rows and kMaxLanes - 1 columns beyond its area; the arena is padded for that.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/profiler.h"

namespace greenseg {

constexpr int kMaxLanes = 64;
constexpr int kMaxMargin = 64;
constexpr int kBlockWidth = 512;
// The stride is an odd number of cache lines, so a column's pixels do not map to one cache set.
constexpr int kStride = kBlockWidth + 2 * kMaxMargin + kMaxLanes;
constexpr int kSpareRows = 3;
constexpr int kMaxDepth = 7;
constexpr int kMaxHeads = 8;
constexpr int kMaxSelectBits = 4;
constexpr int kMaxGroupTrees = 64;
constexpr int kTableBytes = 16;  // the width of one byte shuffle, and the padding after each table

// Products are computed two at a time. Each weight is stored twice, for a 32-bit broadcast.
struct WeightPair {
  uint8_t first, second, first_copy, second_copy;
};

// A weighted sum of taps, split into groups whose partial sums cannot overflow 16 bits.
struct FilterCode {
  struct Group {
    int added_pair_count, subtracted_pair_count;
  };
  // The most common filters can be computed in 8 bits with identical results. With a to d as the
  // values at `offsets`, kBlur is (a + 2b + c + 2) >> 2, kFirstDifference is a - c, and
  // kSecondDifference is 2a - c - d.
  enum class Stencil { kGeneral, kBlur, kFirstDifference, kSecondDifference };

  std::vector<Group> groups;
  std::vector<int32_t> offsets;  // two for each weight pair
  std::vector<WeightPair> weights;
  int32_t bias = 0;
  int shift = 0;
  bool is_absolute = false;
  bool fits_16_bits = false;  // true if there is one group, and its sum plus `bias` fits
  Stencil stencil = Stencil::kGeneral;
  int log2_gain = 0;  // applies to the difference stencils
};

struct MinMaxCode {
  std::vector<int32_t> offsets;
  bool is_maximum = false;
};

// The output is the index of the largest tap. On a tie it is the lowest such index.
struct ArgmaxCode {
  std::vector<int32_t> offsets;
};

// The lowest `bit_count` bits of tap 0 select one of the other 2^bit_count taps.
struct SelectCode {
  std::vector<int32_t> offsets;
  int bit_count = 0;
};

struct LookupCode {
  int32_t offset;
  std::vector<int8_t> table;  // indexed by value + 128
};

// Bit k of the output is set where tap k + 1 is at least tap 0.
struct LocalBinaryPatternCode {
  std::vector<int32_t> offsets;
};

// Complete trees in heap order: node 1 is the root, and 2n + 1 is taken when value > threshold.
struct ForestCode {
  int depth = 0;
  int tree_count = 0;  // always even
  int head_count = 0;
  int shift = 0;
  std::vector<int32_t> offsets;    // [tree][node]
  std::vector<int8_t> thresholds;  // [tree][node]
  std::vector<int8_t> leaves;      // [head][tree][leaf]
  std::vector<WeightPair> scales;  // [head][tree / 2]
  std::vector<int> group_sizes;    // even counts of trees whose sums cannot overflow 16 bits
  // The trees are evaluated where gate_low <= the value at gate_offset <= gate_high.
  int32_t gate_offset = 0;
  int8_t gate_low = 0;
  int8_t gate_high = 0;
  int32_t base_offsets[kMaxHeads] = {};
  int32_t output_offsets[kMaxHeads] = {};
};

// The rectangle of pixels that one kernel call processes.
struct Area {
  int8_t* origin;  // the address of the first pixel, to which offsets are added
  int row_count, column_count;
};

constexpr int kRayCount = 24;

// Rays from one center, over an image of four 8-bit channels with one pixel of padding. Lengths are
// in 1/256 pixel, with pixel centers at integer coordinates. Radii are in 1/256 step.
struct RayGeometry {
  const uint32_t* pixels;  // the first pixel inside the padding
  int width, height, stride;
  int center_y, center_x;
  const int *step_y, *step_x;
};

struct Kernels {
  const char* name;
  OpCount (*apply_filter)(const FilterCode&, Area, int32_t output_offset);
  OpCount (*apply_min_max)(const MinMaxCode&, Area, int32_t output_offset);
  OpCount (*apply_argmax)(const ArgmaxCode&, Area, int32_t output_offset);
  OpCount (*apply_select)(const SelectCode&, Area, int32_t output_offset);
  OpCount (*apply_forest)(const ForestCode&, Area);
  // Sets output[i] to the rounded mean of a 2 x 2 block. In this and the following kernels, row
  // lengths must be multiples of the vector length.
  void (*downsample_row)(const int8_t* upper_row, const int8_t* lower_row, int8_t* output,
                         int count);
  // Interpolates bilinearly. output[2i] and output[2i + 1] lie on either side of source column i
  // + 1.
  void (*upsample_row)(const int8_t* near_row, const int8_t* far_row, int8_t* output,
                       int pair_count);
  // Computes sums[i] += weight * row[i].
  void (*add_row)(const uint8_t* row, uint16_t weight, uint16_t* sums, int count);
  // Sets output[sample][ray] to the bilinear interpolation of the image at radii[ray] +
  // radial_offsets[sample]. Positions are clamped to the image.
  void (*sample_rays)(const RayGeometry&, const int* radii, const int* radial_offsets,
                      int sample_count, uint32_t* output);
};

// These two kernels take too little time to need a version for each instruction set.
OpCount apply_lookup(const LookupCode&, Area, int32_t output_offset);
OpCount apply_local_binary_pattern(const LocalBinaryPatternCode&, Area, int32_t output_offset);

// Returns the kernels of each instruction set that this CPU supports, slowest first.
std::vector<const Kernels*> get_available_kernels();

// Returns the kernels that the environment variable GREENSEG_ISA names, or the fastest if it is not
// set. Throws std::invalid_argument if the CPU does not support the named instruction set.
const Kernels& select_kernels();

}  // namespace greenseg
