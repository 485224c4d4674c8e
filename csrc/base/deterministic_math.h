// Math functions whose results are bit-identical on every CPU, which the C library does not
// guarantee. They use integers, or only + - * / and sqrt, which IEEE 754 specifies exactly.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace greenseg {

// Rounds halves upward. Clamping to +-1e6 keeps the conversion to int defined.
inline int round_to_int(double value) {
  return static_cast<int>(std::floor(std::clamp(value, -1e6, 1e6) + 0.5));
}

// Returns ln(value) for value >= 1. Each squaring yields one bit of the base-2 logarithm.
inline double compute_log(uint32_t value) {
  const int exponent = 31 - __builtin_clz(value);
  uint64_t mantissa = uint64_t{value} << (30 - exponent);
  uint64_t log2_bits = exponent;
  for (int bit = 0; bit < 20; ++bit) {
    mantissa = mantissa * mantissa >> 30;
    log2_bits = 2 * log2_bits + (mantissa >> 31);
    mantissa >>= mantissa >> 31;
  }
  return static_cast<double>(log2_bits) / (1 << 20) * 0.6931471805599453;
}

// Approximates 16 log2(value). The result is exact at powers of two and linear between them.
inline int compute_log2_x16(uint32_t value) {
  const int exponent = 31 - __builtin_clz(value | 1);
  return 16 * exponent + static_cast<int>((uint64_t{value} << 4 >> exponent) & 15);
}

// Returns e^x, to about six significant digits for x from -10 to 10.
inline double compute_exp(double x) {
  x /= 256;
  double value = 1 + x * (1 + x * (0.5 + x * (1.0 / 6 + x / 24)));
  for (int i = 0; i < 8; ++i) value *= value;
  return value;
}

inline double compute_sigmoid(double log_odds) { return 1 / (1 + compute_exp(-log_odds)); }

constexpr int kStepsPerOctave = 32;

// Returns 2^(steps / kStepsPerOctave).
inline double compute_octave_ratio(int steps) {
  double value = 1;
  double root = 2;
  for (int bit = kStepsPerOctave / 2; bit > 0; bit /= 2) {
    root = std::sqrt(root);
    if (steps & bit) value *= root;
  }
  return std::ldexp(value, steps >> 5);
}

}  // namespace greenseg
