#include "preprocess/brightfield/local_white_point.h"

#include "base/deterministic_math.h"

namespace greenseg {
namespace {

constexpr int kMinWhiteLevel = 48;  // a darker area is not illuminated, and must not be amplified
constexpr int kRelativeSpan = 160;  // map levels from no stain to the darkest nearby nucleus
constexpr int kFilterRadius = 2;    // blocks

using BlockValues = std::vector<int16_t>;

UnmixingRow quantize_row(const ColorVector& weights) {
  const auto quantize_weight = [](double weight) {
    return static_cast<int16_t>(
        std::clamp(weight * 65536 * kConcentrationOne / kFineDensityOne, -32767.0, 32767.0));
  };
  return {quantize_weight(weights[0]), quantize_weight(weights[1]), quantize_weight(weights[2])};
}

// Combines five blocks along rows, then along columns. The edge blocks are replicated.
template <class Combine>
void filter_blocks(BlockValues& blocks, int column_count, int row_count, Combine combine) {
  static_assert(kFilterRadius == 2);
  BlockValues row_filtered(blocks.size());
  BlockValues padded(column_count + 2 * kFilterRadius);
  for (int y = 0; y < row_count; ++y) {
    const int16_t* row = &blocks[size_t(y) * column_count];
    std::fill_n(padded.begin(), kFilterRadius, row[0]);
    std::copy_n(row, column_count, padded.begin() + kFilterRadius);
    std::fill_n(padded.end() - kFilterRadius, kFilterRadius, row[column_count - 1]);
    const int16_t* p = padded.data();
    int16_t* __restrict out = &row_filtered[size_t(y) * column_count];
    for (int x = 0; x < column_count; ++x)
      out[x] = combine(p[x], p[x + 1], p[x + 2], p[x + 3], p[x + 4]);
  }
  for (int y = 0; y < row_count; ++y) {
    const auto get_row = [&](int dy) {
      return &row_filtered[size_t(std::clamp(y + dy, 0, row_count - 1)) * column_count];
    };
    const int16_t* a = get_row(-2);
    const int16_t* b = get_row(-1);
    const int16_t* c = get_row(0);
    const int16_t* d = get_row(1);
    const int16_t* e = get_row(2);
    int16_t* __restrict out = &blocks[size_t(y) * column_count];
    for (int x = 0; x < column_count; ++x) out[x] = combine(a[x], b[x], c[x], d[x], e[x]);
  }
}

constexpr auto kMinKernel = [](int16_t a, int16_t b, int16_t c, int16_t d, int16_t e) {
  return std::min(std::min(std::min(a, b), std::min(c, d)), e);
};
constexpr auto kMaxKernel = [](int16_t a, int16_t b, int16_t c, int16_t d, int16_t e) {
  return std::max(std::max(std::max(a, b), std::max(c, d)), e);
};
constexpr auto kMeanKernel = [](int a, int b, int c, int d, int e) {
  return static_cast<int16_t>((a + b + c + d + e) * 13107 >> 16);
};

}  // namespace

const std::array<int16_t, 256>& get_fine_density_table() {
  static const std::array<int16_t, 256> table = [] {
    std::array<int16_t, 256> densities;
    for (int value = 0; value < 256; ++value) {
      const double density = compute_log(255 + kFlare) - compute_log(value + kFlare);
      densities[value] = static_cast<int16_t>(density * kFineDensityOne + 0.5);
    }
    return densities;
  }();
  return table;
}

FixedPointUnmixing::FixedPointUnmixing(const LocalStainSettings& settings)
    : hematoxylin(quantize_row(
          compute_unmixing_matrix(settings.stains.hematoxylin, settings.stains.second_stain)[0])),
      second_stain(quantize_row(
          compute_unmixing_matrix(settings.stains.hematoxylin, settings.stains.second_stain)[1])),
      mean_density(quantize_row({1.0 / 3, 1.0 / 3, 1.0 / 3})),
      residual(quantize_row(settings.stains.compute_residual_stain())) {}

void LocalWhitePoint::compute_statistics(const ColorExtrema* block_extrema, int column_count,
                                         int row_count, const LocalStainSettings& settings,
                                         ThreadPool& pool) {
  column_count_ = column_count;
  row_count_ = row_count;
  const size_t block_count = size_t(column_count) * row_count;
  const std::array<int16_t, 256>& densities = get_fine_density_table();
  for (BlockValues& values : values_) values.resize(block_count);

  // A wider window for the white point would not track the vignetting of an eyepiece.
  for (int c = 0; c < 3; ++c) {
    for (size_t i = 0; i < block_count; ++i)
      values_[c][i] = densities[std::max<int>(block_extrema[i].maximum[c], kMinWhiteLevel)];
    filter_blocks(values_[c], column_count, row_count, kMinKernel);
  }

  // Peak densities are relative to the unsmoothed white point, which reduces the receptive field.
  const FixedPointUnmixing matrix(settings);
  BlockValues& peak_hematoxylin = values_[kHematoxylinGain];
  BlockValues& peak_density = values_[kDensityGain];
  for (size_t i = 0; i < block_count; ++i) {
    const auto compute_contrast = [&](int c) {
      return densities[block_extrema[i].minimum[c]] - values_[c][i];
    };
    const int16_t r = compute_contrast(0);
    const int16_t g = compute_contrast(1);
    const int16_t b = compute_contrast(2);
    // Black, gray and green unmix as hematoxylin. Subtracting their residual cancels that, so that
    // an artifact does not reduce the gain for the nuclei beside it.
    const int residual = std::max<int>(matrix.residual.unmix_pixel(r, g, b), 0);
    peak_hematoxylin[i] = std::clamp(matrix.hematoxylin.unmix_pixel(r, g, b) - 4 * residual, 0,
                                     3 * kConcentrationOne);
    peak_density[i] = std::clamp(matrix.mean_density.unmix_pixel(r, g, b) - 5 * residual / 2, 0,
                                 3 * kConcentrationOne);
  }
  for (BlockValues* peaks : {&peak_hematoxylin, &peak_density}) {
    filter_blocks(*peaks, column_count, row_count, kMaxKernel);
    filter_blocks(*peaks, column_count, row_count, kMeanKernel);
    const int offset = settings.density_offset * kConcentrationOne / 1000;
    for (int16_t& value : *peaks) value = kRelativeSpan * kGainOne / (value + offset);
  }

  for (int c = 0; c < 3; ++c) filter_blocks(values_[c], column_count, row_count, kMeanKernel);
  pool.get_main_worker().profiler.add_ops(OpCount{145, 290} * block_count);
}

void LocalWhitePoint::interpolate_row(LocalStatistic statistic, int y, int16_t* out) const {
  // A block's value lies at its center, between its two middle pixels.
  const int upper_row = (y + kStainBlockSize / 2) / kStainBlockSize - 1;
  const int lower_weight = 2 * ((y + kStainBlockSize / 2) % kStainBlockSize) + 1;  // in 1/16
  const int16_t* upper = &values_[statistic][size_t(std::max(upper_row, 0)) * column_count_];
  const int16_t* lower =
      &values_[statistic][size_t(std::min(upper_row + 1, row_count_ - 1)) * column_count_];
  const auto interpolate_column = [&](int x) {
    return upper[x] + ((lower[x] - upper[x]) * lower_weight >> 4);
  };

  typedef int16_t Ramp __attribute__((vector_size(2 * kStainBlockSize), aligned(2), may_alias));
  static_assert(kStainBlockSize == 8);
  constexpr Ramp kSixteenths{1, 3, 5, 7, 9, 11, 13, 15};
  out -= kStainBlockSize / 2;
  int left = interpolate_column(0);
  for (int x = 0; x <= column_count_; ++x, out += kStainBlockSize) {
    const int right = interpolate_column(std::min(x, column_count_ - 1));
    *reinterpret_cast<Ramp*>(out) = kSixteenths * int16_t((right - left + 8) >> 4) + int16_t(left);
    left = right;
  }
}

}  // namespace greenseg
