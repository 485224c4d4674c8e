// The kernels for 64-bit and 32-bit ARM. They use only instructions that Cortex-A7 and A53 support.
#if defined(__aarch64__) || (defined(__arm__) && __ARM_ARCH >= 7)

#include "kernels/kernels.h"
#include "kernels/target.h"

#if defined(__arm__)
GREENSEG_BEGIN_TARGET("fpu=neon")  // Debian's 32-bit baseline does not include NEON
#endif
#include <arm_neon.h>

namespace greenseg {
namespace {

constexpr int kLanes = 16;
#include "kernels/vector_types.h"

struct Weights {
  int8x16_t first, second;
};
GREENSEG_INLINE Weights load_weights(const WeightPair& pair) {
  const auto* bytes = reinterpret_cast<const int8_t*>(&pair);
  return {vld1q_dup_s8(bytes), vld1q_dup_s8(bytes + 1)};
}
template <bool kSubtract>
GREENSEG_INLINE void accumulate_products(WideVec& sum, VecI8 values, int8x16_t weights) {
  const auto multiply_accumulate = [](VecI16 total, int8x8_t x, int8x8_t y) {
    return VecI16(kSubtract ? vmlsl_s8(int16x8_t(total), x, y) : vmlal_s8(int16x8_t(total), x, y));
  };
  sum = {multiply_accumulate(sum.low, vget_low_s8(int8x16_t(values)), vget_low_s8(weights)),
         multiply_accumulate(sum.high, vget_high_s8(int8x16_t(values)), vget_high_s8(weights))};
}
template <bool kSubtract>
GREENSEG_INLINE void accumulate_products(WideVec& sum, VecI8 a, VecI8 b, Weights weights) {
  accumulate_products<kSubtract>(sum, a, weights.first);
  accumulate_products<kSubtract>(sum, b, weights.second);
}
GREENSEG_INLINE VecI8 pack_saturated(WideVec wide) {
  return VecI8(vcombine_s8(vqmovn_s16(int16x8_t(wide.low)), vqmovn_s16(int16x8_t(wide.high))));
}
GREENSEG_INLINE VecI8 add_saturated(VecI8 a, VecI8 b) {
  return VecI8(vqaddq_s8(int8x16_t(a), int8x16_t(b)));
}
GREENSEG_INLINE VecI8 subtract_saturated(VecI8 a, VecI8 b) {
  return VecI8(vqsubq_s8(int8x16_t(a), int8x16_t(b)));
}
GREENSEG_INLINE VecI8 average_round_up(VecI8 a, VecI8 b) {
  return VecI8(vrhaddq_s8(int8x16_t(a), int8x16_t(b)));
}
GREENSEG_INLINE VecI8 average_round_down(VecI8 a, VecI8 b) {
  return VecI8(vhaddq_s8(int8x16_t(a), int8x16_t(b)));
}
GREENSEG_INLINE VecI8 shuffle_bytes(VecI8 table, VecI8 index) {
#if defined(__aarch64__)
  return VecI8(vqtbl1q_s8(int8x16_t(table), uint8x16_t(index)));
#else
  const int8x8x2_t halves{{vget_low_s8(int8x16_t(table)), vget_high_s8(int8x16_t(table))}};
  return VecI8(vcombine_s8(vtbl2_s8(halves, vget_low_s8(int8x16_t(index))),
                           vtbl2_s8(halves, vget_high_s8(int8x16_t(index)))));
#endif
}

using Mask = VecI8;
GREENSEG_INLINE Mask compare_greater(VecI8 a, VecI8 b) { return a > b; }
GREENSEG_INLINE VecI8 select_lanes(Mask mask, VecI8 if_set, VecI8 if_clear) {
  return VecI8(vbslq_s8(uint8x16_t(mask), int8x16_t(if_set), int8x16_t(if_clear)));
}
GREENSEG_INLINE VecI8 append_bit(VecI8 index, Mask mask) { return index + index - mask; }
GREENSEG_INLINE int find_first_clear_lane(Mask mask) {
  const uint64_t nibbles = ~vget_lane_u64(uint64x1_t(vshrn_n_u16(uint16x8_t(mask), 4)), 0);
  return nibbles ? __builtin_ctzll(nibbles) / 4 : kLanes;
}
GREENSEG_INLINE VecI16 load_widened(const int8_t* source) {
  return VecI16(vmovl_s8(vld1_s8(source)));
}
GREENSEG_INLINE VecI8 load_table(const int8_t* source) { return load_vector(source); }

#include "kernels/vector_kernels.h"

}  // namespace

extern const Kernels kNeonKernels{"neon",       apply_filter, apply_min_max,  apply_argmax,
                                  apply_select, apply_forest, downsample_row, upsample_row,
                                  add_row,      sample_rays};

}  // namespace greenseg
#if defined(__arm__)
GREENSEG_END_TARGET
#endif
#endif
