#include "preprocess/ultrasound/wavelet.h"

#include <algorithm>
#include <array>

namespace greenseg {
namespace {

constexpr int kTapCount = 8;
constexpr float kLowPass[kTapCount] = {-0.010597402f, 0.032883012f, 0.030841382f, -0.187034812f,
                                       -0.027983769f, 0.630880768f, 0.714846571f, 0.230377813f};

// Both axes are filtered along columns, with a transposition between them, so that the inner loops
// are vectorized over adjacent pixels.
struct Matrix {
  int row_count, column_count;
  std::vector<float> values;

  Matrix(int height, int width) : row_count(height), column_count(width), values(height * width) {}
  float* get_row(int y) { return &values[y * column_count]; }
  const float* get_row(int y) const { return &values[y * column_count]; }

  void add_row(int y, float weight, const float* __restrict source) {
    float* __restrict out = get_row(y);
    for (int x = 0; x < column_count; ++x) out[x] += weight * source[x];
  }
  Matrix compute_transpose() const {
    Matrix out(column_count, row_count);
    for (int y = 0; y < row_count; ++y) {
      for (int x = 0; x < column_count; ++x) out.get_row(x)[y] = get_row(y)[x];
    }
    return out;
  }
};

Matrix filter_columns(const Matrix& in, bool is_high_pass) {
  Matrix out((in.row_count + kTapCount - 1) / 2, in.column_count);
  for (int y = 0; y < out.row_count; ++y) {
    for (int tap = 0; tap < kTapCount; ++tap) {
      const int source_y = 2 * y + 1 - tap;
      const int mirrored_y =
          source_y < 0 ? -1 - source_y : std::min(source_y, 2 * in.row_count - 1 - source_y);
      const float weight =
          is_high_pass ? (tap % 2 ? 1 : -1) * kLowPass[kTapCount - 1 - tap] : kLowPass[tap];
      out.add_row(y, weight, in.get_row(mirrored_y));
    }
  }
  return out;
}

Matrix resize_columns(const Matrix& in, int row_count) {
  Matrix out(row_count, in.column_count);
  for (int y = 0; y < row_count; ++y) {
    const float source_y =
        std::clamp((y + 0.5f) * in.row_count / row_count - 0.5f, 0.f, in.row_count - 1.f);
    const int upper = static_cast<int>(source_y);
    out.add_row(y, 1 - (source_y - upper), in.get_row(upper));
    out.add_row(y, source_y - upper, in.get_row(std::min(upper + 1, in.row_count - 1)));
  }
  return out;
}

// Returns the approximation and the three details, each transposed.
std::array<Matrix, 4> compute_subbands(const Matrix& in) {
  const Matrix low = filter_columns(in, false).compute_transpose();
  const Matrix high = filter_columns(in, true).compute_transpose();
  return {filter_columns(low, false), filter_columns(high, false), filter_columns(low, true),
          filter_columns(high, true)};
}

}  // namespace

void for_each_subband(const std::vector<float>& image, int side, Profiler& profiler,
                      const std::function<void(const std::vector<float>&)>& visit_subband) {
  Matrix source(side, side);
  source.values = image;
  const std::array<Matrix, 4> fine = compute_subbands(source);
  const std::array<Matrix, 4> coarse = compute_subbands(fine[0].compute_transpose());
  for (const Matrix* band :
       {&coarse[0], &coarse[1], &coarse[2], &coarse[3], &fine[1], &fine[2], &fine[3]}) {
    visit_subband(resize_columns(resize_columns(*band, side).compute_transpose(), side).values);
    profiler.add_ops(OpCount{0, 12, 2} * (4 * kTapCount * band->values.size() / 2 +
                                          2 * side * (side + band->row_count)));
  }
}

}  // namespace greenseg
