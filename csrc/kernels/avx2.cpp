#if defined(__x86_64__)
#include <immintrin.h>

#include "kernels/kernels.h"
#include "kernels/target.h"

GREENSEG_BEGIN_TARGET("avx2")
namespace greenseg {
namespace {

constexpr int kLanes = 32;
using NativeVec = __m256i;
#define X86(name) _mm256_##name
#include "kernels/vector_types.h"
#include "kernels/x86_primitives.h"

using Mask = VecI8;
GREENSEG_INLINE Mask compare_greater(VecI8 a, VecI8 b) { return a > b; }
GREENSEG_INLINE VecI8 select_lanes(Mask mask, VecI8 if_set, VecI8 if_clear) {
  return VecI8(_mm256_blendv_epi8(NativeVec(if_clear), NativeVec(if_set), NativeVec(mask)));
}
GREENSEG_INLINE VecI8 append_bit(VecI8 index, Mask mask) { return index + index - mask; }
GREENSEG_INLINE int find_first_clear_lane(Mask mask) {
  return __builtin_ctzll(~uint64_t{static_cast<uint32_t>(_mm256_movemask_epi8(NativeVec(mask)))});
}
GREENSEG_INLINE VecI16 load_widened(const int8_t* source) {
  return VecI16(_mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source))));
}
GREENSEG_INLINE VecI8 load_table(const int8_t* source) {
  return VecI8(
      _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source))));
}

#include "kernels/vector_kernels.h"

}  // namespace

extern const Kernels kAvx2Kernels{"avx2",       apply_filter, apply_min_max,  apply_argmax,
                                  apply_select, apply_forest, downsample_row, upsample_row,
                                  add_row,      sample_rays};

}  // namespace greenseg
GREENSEG_END_TARGET
#endif
