// The reference kernels. They process one pixel at a time, and traverse each tree from its root.
#include <algorithm>
#include <cstdlib>

#include "kernels/kernels.h"

namespace greenseg {
namespace {

void downsample_row(const int8_t* upper_row, const int8_t* lower_row, int8_t* output, int count) {
  for (int i = 0; i < count; ++i) {
    const int sum =
        upper_row[2 * i] + upper_row[2 * i + 1] + lower_row[2 * i] + lower_row[2 * i + 1] + 2;
    output[i] = static_cast<int8_t>(sum >> 2);
  }
}

void upsample_row(const int8_t* near_row, const int8_t* far_row, int8_t* output, int pair_count) {
  for (int i = 0; i < pair_count; ++i) {
    const int middle = 9 * near_row[i + 1] + 3 * far_row[i + 1] + 8;
    const int left = middle + 3 * near_row[i] + far_row[i];
    const int right = middle + 3 * near_row[i + 2] + far_row[i + 2];
    output[2 * i] = static_cast<int8_t>(left >> 4);
    output[2 * i + 1] = static_cast<int8_t>(right >> 4);
  }
}

#include "kernels/autovectorized_kernels.h"

int8_t saturate_sum(int value) { return static_cast<int8_t>(std::clamp(value, -128, 127)); }

// Returns the number of pixels visited.
template <class Visitor>
uint64_t for_each_area_pixel(Area area, Visitor visit) {
  for (int y = 0; y < area.row_count; ++y) {
    for (int x = 0; x < area.column_count; ++x) visit(area.origin + y * kStride + x);
  }
  return static_cast<uint64_t>(area.row_count) * area.column_count;
}

OpCount apply_filter(const FilterCode& code, Area area, int32_t output_offset) {
  const uint64_t pixel_count = for_each_area_pixel(area, [&](int8_t* pixel) {
    int sum = code.bias;
    int pair = 0;
    for (const FilterCode::Group& group : code.groups) {
      for (int i = 0; i < group.added_pair_count + group.subtracted_pair_count; ++i, ++pair) {
        const int product = code.weights[pair].first * pixel[code.offsets[2 * pair]] +
                            code.weights[pair].second * pixel[code.offsets[2 * pair + 1]];
        sum += i < group.added_pair_count ? product : -product;
      }
    }
    sum >>= code.shift;
    pixel[output_offset] = saturate_sum(code.is_absolute ? std::abs(sum) : sum);
  });
  return OpCount{2 * code.offsets.size() + 3, code.offsets.size() + 1} * pixel_count;
}

OpCount apply_min_max(const MinMaxCode& code, Area area, int32_t output_offset) {
  const uint64_t pixel_count = for_each_area_pixel(area, [&](int8_t* pixel) {
    int8_t best = pixel[code.offsets[0]];
    for (const int32_t offset : code.offsets) {
      best = code.is_maximum ? std::max(best, pixel[offset]) : std::min(best, pixel[offset]);
    }
    pixel[output_offset] = best;
  });
  return OpCount{code.offsets.size(), code.offsets.size() + 1} * pixel_count;
}

OpCount apply_argmax(const ArgmaxCode& code, Area area, int32_t output_offset) {
  const uint64_t pixel_count = for_each_area_pixel(area, [&](int8_t* pixel) {
    const auto max_offset =
        std::max_element(code.offsets.begin(), code.offsets.end(),
                         [&](int32_t a, int32_t b) { return pixel[a] < pixel[b]; });
    pixel[output_offset] = static_cast<int8_t>(max_offset - code.offsets.begin());
  });
  return OpCount{code.offsets.size(), code.offsets.size() + 1} * pixel_count;
}

OpCount apply_select(const SelectCode& code, Area area, int32_t output_offset) {
  const uint64_t pixel_count = for_each_area_pixel(area, [&](int8_t* pixel) {
    pixel[output_offset] =
        pixel[code.offsets[1 + (pixel[code.offsets[0]] & ((1 << code.bit_count) - 1))]];
  });
  return OpCount{2, 7} * pixel_count;
}

OpCount apply_forest(const ForestCode& code, Area area) {
  const int leaf_count = 1 << code.depth;
  uint64_t traversal_count = 0;
  const uint64_t pixel_count = for_each_area_pixel(area, [&](int8_t* pixel) {
    int sums[kMaxHeads] = {};
    const bool is_gate_open =
        code.gate_low <= pixel[code.gate_offset] && pixel[code.gate_offset] <= code.gate_high;
    for (int tree = 0; is_gate_open && tree < code.tree_count; ++tree, ++traversal_count) {
      int node = 1;
      while (node < leaf_count) {
        const int index = tree * leaf_count + node;
        node = 2 * node + (pixel[code.offsets[index]] > code.thresholds[index] ? 1 : 0);
      }
      for (int head = 0; head < code.head_count; ++head) {
        const int row = head * code.tree_count + tree;
        const WeightPair scale = code.scales[row / 2];
        sums[head] += code.leaves[row * leaf_count + node - leaf_count] *
                      (tree % 2 ? scale.second : scale.first);
      }
    }
    for (int head = 0; head < code.head_count; ++head) {
      const int delta = saturate_sum((sums[head] + (1 << code.shift >> 1)) >> code.shift);
      pixel[code.output_offsets[head]] = saturate_sum(pixel[code.base_offsets[head]] + delta);
    }
  });
  const uint64_t depth = code.depth;
  const uint64_t head_count = code.head_count;
  return (OpCount{3 * depth + 2 * head_count, 6 * depth + 2 * head_count} * traversal_count) +=
         OpCount{2 + 7 * head_count, 1 + 2 * head_count} * pixel_count;
}

}  // namespace

extern const Kernels kScalarKernels{"scalar",     apply_filter, apply_min_max,  apply_argmax,
                                    apply_select, apply_forest, downsample_row, upsample_row,
                                    add_row,      sample_rays};

}  // namespace greenseg
