// The primitives whose x86 versions differ only in the intrinsic's prefix. The including file
// defines NativeVec, its register type, and X86(name), which expands to its intrinsic of that name.

using Weights = VecI32;

GREENSEG_INLINE Weights load_weights(const WeightPair& pair) { return broadcast_weights(pair); }

// Adds or subtracts a * first + b * second. Weights are at most 127, so it never saturates.
template <bool kSubtract>
GREENSEG_INLINE void accumulate_products(WideVec& sum, VecI8 a, VecI8 b, Weights weights) {
  const auto low = VecI16(
      X86(maddubs_epi16)(NativeVec(weights), X86(unpacklo_epi8)(NativeVec(a), NativeVec(b))));
  const auto high = VecI16(
      X86(maddubs_epi16)(NativeVec(weights), X86(unpackhi_epi8)(NativeVec(a), NativeVec(b))));
  sum =
      kSubtract ? WideVec{sum.low - low, sum.high - high} : WideVec{sum.low + low, sum.high + high};
}

GREENSEG_INLINE VecI8 pack_saturated(WideVec wide) {
  return VecI8(X86(packs_epi16)(NativeVec(wide.low), NativeVec(wide.high)));
}

GREENSEG_INLINE VecI8 add_saturated(VecI8 a, VecI8 b) {
  return VecI8(X86(adds_epi8)(NativeVec(a), NativeVec(b)));
}

GREENSEG_INLINE VecI8 subtract_saturated(VecI8 a, VecI8 b) {
  return VecI8(X86(subs_epi8)(NativeVec(a), NativeVec(b)));
}

// The instruction averages unsigned bytes and rounds up. XOR masks derive both signed variants.
GREENSEG_INLINE VecI8 average_round_up(VecI8 a, VecI8 b) {
  return VecI8(X86(avg_epu8)(NativeVec(a ^ -128), NativeVec(b ^ -128))) ^ -128;
}
GREENSEG_INLINE VecI8 average_round_down(VecI8 a, VecI8 b) {
  return VecI8(X86(avg_epu8)(NativeVec(a ^ 127), NativeVec(b ^ 127))) ^ 127;
}

GREENSEG_INLINE VecI8 shuffle_bytes(VecI8 table, VecI8 index) {
  return VecI8(X86(shuffle_epi8)(NativeVec(table), NativeVec(index)));
}
