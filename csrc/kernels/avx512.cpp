#if defined(__x86_64__)
#include <immintrin.h>

#include "kernels/kernels.h"
#include "kernels/target.h"

GREENSEG_BEGIN_TARGET("avx512bw")
namespace greenseg {
namespace {

constexpr int kLanes = 64;
using NativeVec = __m512i;
#define X86(name) _mm512_##name
#include "kernels/vector_types.h"
#include "kernels/x86_primitives.h"

using Mask = __mmask64;
GREENSEG_INLINE Mask compare_greater(VecI8 a, VecI8 b) {
  return _mm512_cmpgt_epi8_mask(NativeVec(a), NativeVec(b));
}
GREENSEG_INLINE VecI8 select_lanes(Mask mask, VecI8 if_set, VecI8 if_clear) {
  return VecI8(_mm512_mask_blend_epi8(mask, NativeVec(if_clear), NativeVec(if_set)));
}
GREENSEG_INLINE VecI8 append_bit(VecI8 index, Mask mask) {
  return select_lanes(mask, index + index + 1, index + index);
}
GREENSEG_INLINE int find_first_clear_lane(Mask mask) {
  return ~mask ? __builtin_ctzll(~mask) : kLanes;
}
GREENSEG_INLINE VecI16 load_widened(const int8_t* source) {
  return VecI16(_mm512_cvtepi8_epi16(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(source))));
}
GREENSEG_INLINE VecI8 load_table(const int8_t* source) {
  const __m128i table = _mm_loadu_si128(reinterpret_cast<const __m128i*>(source));
  return VecI8(_mm512_maskz_broadcast_i32x4(0xffff, table));
}

#include "kernels/vector_kernels.h"

}  // namespace

extern const Kernels kAvx512Kernels{"avx512",     apply_filter, apply_min_max,  apply_argmax,
                                    apply_select, apply_forest, downsample_row, upsample_row,
                                    add_row,      sample_rays};

}  // namespace greenseg
GREENSEG_END_TARGET
#endif
