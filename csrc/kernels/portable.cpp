#include "kernels/kernels.h"

namespace greenseg {

OpCount apply_lookup(const LookupCode& code, Area area, int32_t output_offset) {
  const int8_t* __restrict table = code.table.data() + 128;
  for (int8_t* row = area.origin; row != area.origin + area.row_count * kStride; row += kStride) {
    const int8_t* input = row + code.offset;
    for (int x = 0; x < area.column_count; ++x) row[output_offset + x] = table[input[x]];
  }
  return OpCount{1, 3} * (area.row_count * area.column_count);
}

OpCount apply_local_binary_pattern(const LocalBinaryPatternCode& code, Area area,
                                   int32_t output_offset) {
  const int bit_count = static_cast<int>(code.offsets.size()) - 1;
  for (int8_t* row = area.origin; row != area.origin + area.row_count * kStride; row += kStride) {
    int8_t* __restrict output = row + output_offset;
    __builtin_memset(output, -128, area.column_count);
    for (int bit = 0; bit < bit_count; ++bit) {
      const int8_t* center = row + code.offsets[0];
      const int8_t* neighbor = row + code.offsets[bit + 1];
      const auto bit_mask = static_cast<int8_t>(1 << bit);
      for (int x = 0; x < area.column_count; ++x)
        output[x] ^= neighbor[x] >= center[x] ? bit_mask : 0;
    }
  }
  return OpCount{3, 4} * (bit_count * area.row_count * area.column_count);
}

}  // namespace greenseg
