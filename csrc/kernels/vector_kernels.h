// The vector kernels for all instruction sets. Each one's source file defines its primitives, and
// then includes this header inside an unnamed namespace. Lanes hold horizontally adjacent pixels.

constexpr int kUnroll = kSpareRows + 1;  // vectors that share each offset and weight load

// Accumulates 16-bit partial sums in 32-bit lanes.
struct Accumulator {
  VecI32 parts[4];

  GREENSEG_INLINE void reset(int32_t value) {
    for (VecI32& part : parts) part = VecI32{} + value;
  }
  GREENSEG_INLINE void add_sums(WideVec wide) {
    parts[0] += VecI32(VecU32(wide.low) << 16) >> 16;
    parts[1] += VecI32(wide.low) >> 16;
    parts[2] += VecI32(VecU32(wide.high) << 16) >> 16;
    parts[3] += VecI32(wide.high) >> 16;
  }
  GREENSEG_INLINE WideVec shift_right(int shift) const {
    return {interleave_lanes(parts[0] >> shift, parts[1] >> shift),
            interleave_lanes(parts[2] >> shift, parts[3] >> shift)};
  }
  static GREENSEG_INLINE VecI16 interleave_lanes(VecI32 even, VecI32 odd) {
    return VecI16((clamp_lanes(even) & 0xffff) | (clamp_lanes(odd) << 16));
  }
  static GREENSEG_INLINE VecU32 clamp_lanes(VecI32 value) {
    const VecI32 limit = VecI32{} + 256;
    value = value > limit ? limit : value;
    return VecU32(value < -limit ? -limit : value);
  }
};

GREENSEG_INLINE uint64_t count_processed_lanes(Area area) {
  const uint64_t rows = (area.row_count + kUnroll - 1) / kUnroll * kUnroll;
  return rows * ((area.column_count + kLanes - 1) / kLanes * kLanes);
}

// ---- Resampling ----

void downsample_row(const int8_t* upper_row, const int8_t* lower_row, int8_t* output, int count) {
  for (int i = 0; i < count; i += kLanes / 2) {
    const VecI16 a = VecI16(load_vector(upper_row + 2 * i));
    const VecI16 b = VecI16(load_vector(lower_row + 2 * i));
    const VecI16 sum =
        (VecI16(VecU16(a) << 8) >> 8) + (a >> 8) + (VecI16(VecU16(b) << 8) >> 8) + (b >> 8);
    const HalfVecI8 mean = __builtin_convertvector((sum + 2) >> 2, HalfVecI8);
    __builtin_memcpy(output + i, &mean, sizeof mean);
  }
}

void upsample_row(const int8_t* near_row, const int8_t* far_row, int8_t* output, int pair_count) {
  for (int i = 0; i < pair_count; i += kLanes / 2) {
    VecI16 columns[3];
    for (int k = 0; k < 3; ++k)
      columns[k] = 3 * load_widened(near_row + i + k) + load_widened(far_row + i + k);
    const VecI16 middle = 3 * columns[1] + 8;
    const VecU16 left = VecU16(middle + columns[0]);
    const VecU16 right = VecU16(middle + columns[2]);
    store_vector(output + 2 * i, VecI8((left >> 4 & 0xff) | (right >> 4 << 8)));
  }
}

#include "kernels/autovectorized_kernels.h"

// ---- Filters ----

template <bool kSubtract>
GREENSEG_INLINE void add_taps(WideVec (&sums)[kUnroll], const int8_t* pixel,
                              const int32_t*& offsets, const WeightPair*& weight_pairs, int count) {
  for (int i = 0; i < count; ++i, offsets += 2, ++weight_pairs) {
    const Weights weights = load_weights(*weight_pairs);
    const int8_t* a = pixel + offsets[0];
    const int8_t* b = pixel + offsets[1];
    for (int row = 0; row < kUnroll; ++row) {
      accumulate_products<kSubtract>(sums[row], load_vector(a + row * kStride),
                                     load_vector(b + row * kStride), weights);
    }
  }
}

template <bool kFits16Bits>
void filter_area(const FilterCode& code, Area area, int32_t output_offset) {
  const FilterCode::Group* groups_begin = code.groups.data();
  const FilterCode::Group* groups_end = groups_begin + code.groups.size();
  const int32_t* const all_offsets = code.offsets.data();
  const WeightPair* const all_weight_pairs = code.weights.data();
  const int shift = code.shift;
  const bool is_absolute = code.is_absolute;
  const VecI16 initial_sum = VecI16{} + static_cast<int16_t>(kFits16Bits ? code.bias : 0);
  for (int y = 0; y < area.row_count; y += kUnroll) {
    for (int x = 0; x < area.column_count; x += kLanes) {
      int8_t* pixel = area.origin + y * kStride + x;
      const int32_t* offsets = all_offsets;
      const WeightPair* weight_pairs = all_weight_pairs;
      WideVec sums[kUnroll];
      Accumulator accumulators[kUnroll];
      for (int row = 0; row < kUnroll && !kFits16Bits; ++row) accumulators[row].reset(code.bias);
      const FilterCode::Group* group = groups_begin;
      do {
        for (WideVec& sum : sums) sum = {initial_sum, initial_sum};
        add_taps<false>(sums, pixel, offsets, weight_pairs, group->added_pair_count);
        add_taps<true>(sums, pixel, offsets, weight_pairs, group->subtracted_pair_count);
        for (int row = 0; row < kUnroll && !kFits16Bits; ++row)
          accumulators[row].add_sums(sums[row]);
      } while (!kFits16Bits && ++group != groups_end);
      for (int row = 0; row < kUnroll; ++row) {
        WideVec value = kFits16Bits ? WideVec{sums[row].low >> shift, sums[row].high >> shift}
                                    : accumulators[row].shift_right(shift);
        if (is_absolute) {
          value = {value.low < 0 ? -value.low : value.low,
                   value.high < 0 ? -value.high : value.high};
        }
        store_vector(pixel + output_offset + row * kStride, pack_saturated(value));
      }
    }
  }
}

template <FilterCode::Stencil kStencil, bool kAbsolute, int kLog2Gain>
void filter_area_int8(const int32_t* offsets, Area area, int32_t output_offset) {
  const ptrdiff_t a = offsets[0];
  const ptrdiff_t b = offsets[1];
  const ptrdiff_t c = offsets[2];
  const ptrdiff_t d = offsets[3];
  for (int y = 0; y < area.row_count; y += kUnroll) {
    for (int x = 0; x < area.column_count; x += kLanes) {
      for (int row = 0; row < kUnroll; ++row) {
        int8_t* pixel = area.origin + y * kStride + x + row * kStride;
        VecI8 value = load_vector(pixel + a);
        const VecI8 other = load_vector(pixel + c);
        if constexpr (kStencil == FilterCode::Stencil::kBlur) {
          value = average_round_up(average_round_down(value, other), load_vector(pixel + b));
        } else if constexpr (kStencil == FilterCode::Stencil::kFirstDifference) {
          value = subtract_saturated(value, other);
        } else {
          const VecI8 last = load_vector(pixel + d);
          const VecI8 half_difference = subtract_saturated(value, average_round_down(other, last));
          value = add_saturated(half_difference,
                                subtract_saturated(half_difference, (other ^ last) & 1));
        }
        for (int i = 0; i < kLog2Gain; ++i) value = add_saturated(value, value);
        const VecI8 negated = subtract_saturated(VecI8{}, value);
        store_vector(pixel + output_offset,
                     kAbsolute ? (value > negated ? value : negated) : value);
      }
    }
  }
}

template <FilterCode::Stencil kStencil>
OpCount apply_stencil(const FilterCode& code, Area area, int32_t output_offset,
                      OpCount ops_per_lane) {
  using Kernel = void (*)(const int32_t*, Area, int32_t);
  static constexpr Kernel kSpecializations[2][3] = {
      {filter_area_int8<kStencil, false, 0>, filter_area_int8<kStencil, false, 1>,
       filter_area_int8<kStencil, false, 2>},
      {filter_area_int8<kStencil, true, 0>, filter_area_int8<kStencil, true, 1>,
       filter_area_int8<kStencil, true, 2>}};
  kSpecializations[code.is_absolute][code.log2_gain](code.offsets.data(), area, output_offset);
  ops_per_lane.integer_ops += code.log2_gain + (code.is_absolute ? 2 : 0);
  return ops_per_lane * count_processed_lanes(area);
}

OpCount apply_filter(const FilterCode& code, Area area, int32_t output_offset) {
  using Stencil = FilterCode::Stencil;
  if (code.stencil == Stencil::kBlur)
    return apply_stencil<Stencil::kBlur>(code, area, output_offset, {2, 4});
  if (code.stencil == Stencil::kFirstDifference)
    return apply_stencil<Stencil::kFirstDifference>(code, area, output_offset, {1, 3});
  if (code.stencil == Stencil::kSecondDifference)
    return apply_stencil<Stencil::kSecondDifference>(code, area, output_offset, {6, 4});
  (code.fits_16_bits ? filter_area<true> : filter_area<false>)(code, area, output_offset);
  const uint64_t tap_count = code.offsets.size();
  const uint64_t finalize_op_count = code.fits_16_bits ? 2 : 5 + 2 * code.groups.size();
  return OpCount{2 * tap_count + finalize_op_count + (code.is_absolute ? 1 : 0), tap_count + 1} *
         count_processed_lanes(area);
}

// ---- Minimum and maximum ----

template <bool kMaximum>
void reduce_min_max(const MinMaxCode& code, Area area, int32_t output_offset) {
  const int32_t* offsets_begin = code.offsets.data();
  const int32_t* offsets_end = offsets_begin + code.offsets.size();
  for (int y = 0; y < area.row_count; y += kUnroll) {
    for (int x = 0; x < area.column_count; x += kLanes) {
      int8_t* pixel = area.origin + y * kStride + x;
      VecI8 best[kUnroll];
      for (int row = 0; row < kUnroll; ++row)
        best[row] = load_vector(pixel + *offsets_begin + row * kStride);
      for (const int32_t* offset = offsets_begin + 1; offset != offsets_end; ++offset) {
        for (int row = 0; row < kUnroll; ++row) {
          const VecI8 a = load_vector(pixel + *offset + row * kStride);
          const VecI8 b = best[row];
          best[row] = kMaximum ? (a > b ? a : b) : (a < b ? a : b);
        }
      }
      for (int row = 0; row < kUnroll; ++row)
        store_vector(pixel + output_offset + row * kStride, best[row]);
    }
  }
}

OpCount apply_min_max(const MinMaxCode& code, Area area, int32_t output_offset) {
  (code.is_maximum ? reduce_min_max<true> : reduce_min_max<false>)(code, area, output_offset);
  return OpCount{code.offsets.size() - 1, code.offsets.size() + 1} * count_processed_lanes(area);
}

// ---- Argmax and tap selection ----

OpCount apply_argmax(const ArgmaxCode& code, Area area, int32_t output_offset) {
  const int32_t* offsets = code.offsets.data();
  const int tap_count = static_cast<int>(code.offsets.size());
  for (int y = 0; y < area.row_count; y += kUnroll) {
    for (int x = 0; x < area.column_count; x += kLanes) {
      int8_t* pixel = area.origin + y * kStride + x;
      VecI8 best[kUnroll];
      VecI8 best_index[kUnroll] = {};
      for (int row = 0; row < kUnroll; ++row)
        best[row] = load_vector(pixel + offsets[0] + row * kStride);
      for (int tap = 1; tap < tap_count; ++tap) {
        for (int row = 0; row < kUnroll; ++row) {
          const VecI8 value = load_vector(pixel + offsets[tap] + row * kStride);
          best_index[row] = select_lanes(compare_greater(value, best[row]),
                                         VecI8{} + static_cast<int8_t>(tap), best_index[row]);
          best[row] = value > best[row] ? value : best[row];
        }
      }
      for (int row = 0; row < kUnroll; ++row)
        store_vector(pixel + output_offset + row * kStride, best_index[row]);
    }
  }
  return OpCount{3 * (code.offsets.size() - 1), code.offsets.size() + 1} *
         count_processed_lanes(area);
}

// Returns, in each lane, the tap among `offsets` that the first kBits masks of `path` select.
template <int kLevel, int kBits>
GREENSEG_INLINE VecI8 load_selected_tap(const int8_t* pixel, const int32_t* offsets,
                                        const Mask* path) {
  if constexpr (kBits == 0) {
    return load_vector(pixel + *offsets);
  } else {
    return select_lanes(
        path[kBits - 1],
        load_selected_tap<kLevel, kBits - 1>(pixel, offsets + (1 << (kLevel - kBits)), path),
        load_selected_tap<kLevel, kBits - 1>(pixel, offsets, path));
  }
}

template <int kBits>
void select_taps(const SelectCode& code, Area area, int32_t output_offset) {
  int32_t offsets[1 + (1 << kBits)];  // a local copy, which stores to planes cannot alias
  __builtin_memcpy(offsets, code.offsets.data(), sizeof offsets);
  for (int y = 0; y < area.row_count; ++y) {
    for (int x = 0; x < area.column_count; x += kLanes) {
      int8_t* pixel = area.origin + y * kStride + x;
      const VecI8 selector = load_vector(pixel + offsets[0]);
      Mask path[kBits];
      for (int bit = 0; bit < kBits; ++bit) {
        const int8_t bit_mask = static_cast<int8_t>(1 << bit);
        path[kBits - 1 - bit] = compare_greater(selector & bit_mask, VecI8{});
      }
      store_vector(pixel + output_offset,
                   load_selected_tap<kBits, kBits>(pixel, offsets + 1, path));
    }
  }
}

OpCount apply_select(const SelectCode& code, Area area, int32_t output_offset) {
  using Kernel = void (*)(const SelectCode&, Area, int32_t);
  static constexpr Kernel kSpecializations[kMaxSelectBits] = {select_taps<1>, select_taps<2>,
                                                              select_taps<3>, select_taps<4>};
  kSpecializations[code.bit_count - 1](code, area, output_offset);
  const uint64_t tap_count = code.offsets.size();
  return OpCount{tap_count - 2 + 2 * code.bit_count, tap_count + 1} * count_processed_lanes(area);
}

// ---- Forests ----
//
// Traversal is branch-free. Each level of a tree loads the features of all its nodes, selects each
// lane's feature by that lane's path, gathers the threshold with a shuffle and compares once.

template <int kBits>
GREENSEG_INLINE VecI8 look_up_table(const int8_t* table, VecI8 index) {
  if constexpr (kBits <= 4) {
    return shuffle_bytes(load_table(table), index);
  } else {
    constexpr int8_t kHalf = 1 << (kBits - 1);
    return select_lanes(compare_greater(index, VecI8{} + int8_t{kHalf - 1}),
                        look_up_table<kBits - 1>(table + kHalf, index - kHalf),
                        look_up_table<kBits - 1>(table, index));
  }
}

template <int kDepth, int kLevel = 0>
GREENSEG_INLINE VecI8 traverse_tree(const int8_t* pixel, const int32_t* offsets,
                                    const int8_t* thresholds, Mask* path, VecI8 index) {
  if constexpr (kLevel == kDepth) {
    return index;
  } else {
    path[kLevel] =
        compare_greater(load_selected_tap<kLevel, kLevel>(pixel, offsets + (1 << kLevel), path),
                        look_up_table<kLevel>(thresholds + (1 << kLevel), index));
    return traverse_tree<kDepth, kLevel + 1>(pixel, offsets, thresholds, path,
                                             append_bit(index, path[kLevel]));
  }
}

// Returns the lanes in which the gate is closed, and the trees are therefore skipped.
GREENSEG_INLINE Mask compute_skip_mask(const ForestCode& code, const int8_t* pixel) {
  const VecI8 gate = load_vector(pixel + code.gate_offset);
  return compare_greater(gate, VecI8{} + code.gate_high) |
         compare_greater(VecI8{} + code.gate_low, gate);
}

constexpr int kBatchSize = 256 / kLanes;  // vectors evaluated together

// Evaluates all trees on `count` vectors. `addresses` must be padded to a multiple of kUnroll.
template <int kDepth>
void run_batch(const ForestCode& code, int8_t* const* addresses, int count) {
  constexpr int kLeafCount = 1 << kDepth;
  const int head_count = code.head_count;
  const int tree_count = code.tree_count;
  VecI8 leaf_indices[kMaxGroupTrees][kBatchSize];
  Accumulator accumulators[kMaxHeads][kBatchSize];
  for (int head = 0; head < head_count; ++head) {
    for (int v = 0; v < count; ++v) accumulators[head][v].reset(1 << code.shift >> 1);
  }
  int first_tree = 0;
  for (const int group_size : code.group_sizes) {
    for (int tree = 0; tree < group_size; ++tree) {
      const int32_t* __restrict offsets = code.offsets.data() + (first_tree + tree) * kLeafCount;
      const int8_t* __restrict thresholds =
          code.thresholds.data() + (first_tree + tree) * kLeafCount;
      for (int v = 0; v < count; ++v) {
        Mask path[kDepth];
        leaf_indices[tree][v] =
            traverse_tree<kDepth>(addresses[v], offsets, thresholds, path, VecI8{});
      }
    }
    for (int head = 0; head < head_count; ++head) {
      for (int v = 0; v < count; v += kUnroll) {
        const int8_t* leaves = code.leaves.data() + (head * tree_count + first_tree) * kLeafCount;
        const WeightPair* scales = code.scales.data() + (head * tree_count + first_tree) / 2;
        WideVec sums[kUnroll] = {};
        for (int tree = 0; tree < group_size; tree += 2, leaves += 2 * kLeafCount) {
          const Weights weights = load_weights(*scales++);
          for (int u = 0; u < kUnroll; ++u) {
            accumulate_products<false>(
                sums[u], look_up_table<kDepth>(leaves, leaf_indices[tree][v + u]),
                look_up_table<kDepth>(leaves + kLeafCount, leaf_indices[tree + 1][v + u]), weights);
          }
        }
        for (int u = 0; u < kUnroll; ++u) accumulators[head][v + u].add_sums(sums[u]);
      }
    }
    first_tree += group_size;
  }
  for (int v = 0; v < count; ++v) {
    const Mask skip_mask = compute_skip_mask(code, addresses[v]);
    for (int head = 0; head < head_count; ++head) {
      const VecI8 base = load_vector(addresses[v] + code.base_offsets[head]);
      const VecI8 delta = pack_saturated(accumulators[head][v].shift_right(code.shift));
      store_vector(addresses[v] + code.output_offsets[head],
                   select_lanes(skip_mask, base, add_saturated(base, delta)));
    }
  }
}

// Returns the operations per lane and tree that traverse_tree() and run_batch() execute.
uint64_t count_ops_per_tree(int depth, int head_count) {
  uint64_t op_count = 0;
  uint64_t lookup_op_count = 1;
  for (int level = 0; level < depth; ++level) {
    op_count += (1 << level) - 1 + lookup_op_count + 3;
    if (level >= 4) lookup_op_count = 2 * lookup_op_count + 3;
  }
  return op_count + head_count * (lookup_op_count + 2);
}

OpCount apply_forest(const ForestCode& code, Area area) {
  using Kernel = void (*)(const ForestCode&, int8_t* const*, int);
  static constexpr Kernel kSpecializations[kMaxDepth] = {run_batch<1>, run_batch<2>, run_batch<3>,
                                                         run_batch<4>, run_batch<5>, run_batch<6>,
                                                         run_batch<7>};
  int8_t* batch[kBatchSize];
  int count = 0;
  uint64_t evaluated_vector_count = 0;
  for (int y = 0; y < area.row_count; ++y) {
    int8_t* row = area.origin + y * kStride;
    for (int head = 0; head < code.head_count; ++head) {
      __builtin_memcpy(row + code.output_offsets[head], row + code.base_offsets[head],
                       area.column_count);
    }
    // Runs of pixels whose gate is closed are skipped. A 16-lane vector starts at the next pixel
    // whose gate is open; wider vectors gain more from staying aligned.
    for (int x = 0; x < area.column_count;) {
      const int first_open_lane = find_first_clear_lane(compute_skip_mask(code, row + x));
      const bool has_open_lane =
          first_open_lane < kLanes && x + first_open_lane < area.column_count;
      x += kLanes == 16 && has_open_lane ? first_open_lane : has_open_lane ? 0 : kLanes;
      if (!has_open_lane) continue;
      batch[count++] = row + x;
      x += kLanes;
      if (count < kBatchSize) continue;
      kSpecializations[code.depth - 1](code, batch, count);
      evaluated_vector_count += count;
      count = 0;
    }
  }
  if (count > 0) {
    for (; count % kUnroll != 0; ++count) batch[count] = batch[0];
    kSpecializations[code.depth - 1](code, batch, count);
    evaluated_vector_count += count;
  }
  const uint64_t tree_count = code.tree_count;
  const uint64_t head_count = code.head_count;
  const OpCount ops_per_lane{tree_count * count_ops_per_tree(code.depth, code.head_count) +
                                 head_count * (2 * code.group_sizes.size() + 7),
                             tree_count * ((1u << code.depth) + head_count) + 2 * head_count};
  return (ops_per_lane * (evaluated_vector_count * kLanes)) +=
         OpCount{3, 1 + 2 * head_count} *
         (static_cast<uint64_t>(area.row_count) * area.column_count);
}
