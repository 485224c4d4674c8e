// The vector types of one instruction set. The including file must define kLanes first.

typedef int8_t VecI8 __attribute__((vector_size(kLanes)));
typedef int16_t VecI16 __attribute__((vector_size(kLanes)));
typedef uint16_t VecU16 __attribute__((vector_size(kLanes)));
typedef int8_t HalfVecI8 __attribute__((vector_size(kLanes / 2)));
typedef int32_t VecI32 __attribute__((vector_size(kLanes)));
typedef uint32_t VecU32 __attribute__((vector_size(kLanes)));

// A VecI8 widened to 16-bit lanes. The lane order depends on the instruction set, and is the same
// in accumulate_products() and pack_saturated().
struct WideVec {
  VecI16 low, high;
};

GREENSEG_INLINE VecI8 load_vector(const int8_t* source) {
  VecI8 value;
  __builtin_memcpy(&value, source, kLanes);
  return value;
}

GREENSEG_INLINE void store_vector(int8_t* destination, VecI8 value) {
  __builtin_memcpy(destination, &value, kLanes);
}

GREENSEG_INLINE VecI32 broadcast_weights(const WeightPair& pair) {
  int32_t bits;
  __builtin_memcpy(&bits, &pair, sizeof bits);
  return VecI32{} + bits;
}
