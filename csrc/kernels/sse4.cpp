#if defined(__x86_64__)
#include <immintrin.h>

#include "kernels/kernels.h"
#include "kernels/target.h"

GREENSEG_BEGIN_TARGET("sse4.1")
namespace greenseg {
namespace {

constexpr int kLanes = 16;
using NativeVec = __m128i;
#define X86(name) _mm_##name
#include "kernels/vector_types.h"
#include "kernels/x86_primitives.h"

using Mask = VecI8;
GREENSEG_INLINE Mask compare_greater(VecI8 a, VecI8 b) { return a > b; }
GREENSEG_INLINE VecI8 select_lanes(Mask mask, VecI8 if_set, VecI8 if_clear) {
  return VecI8(_mm_blendv_epi8(NativeVec(if_clear), NativeVec(if_set), NativeVec(mask)));
}
GREENSEG_INLINE VecI8 append_bit(VecI8 index, Mask mask) { return index + index - mask; }
GREENSEG_INLINE int find_first_clear_lane(Mask mask) {
  return __builtin_ctz(~_mm_movemask_epi8(NativeVec(mask)));
}
GREENSEG_INLINE VecI16 load_widened(const int8_t* source) {
  return VecI16(_mm_cvtepi8_epi16(_mm_loadu_si64(source)));
}
GREENSEG_INLINE VecI8 load_table(const int8_t* source) { return load_vector(source); }

#include "kernels/vector_kernels.h"

}  // namespace

extern const Kernels kSse4Kernels{"sse4",       apply_filter, apply_min_max,  apply_argmax,
                                  apply_select, apply_forest, downsample_row, upsample_row,
                                  add_row,      sample_rays};

}  // namespace greenseg
GREENSEG_END_TARGET
#endif
