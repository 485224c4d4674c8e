#include "preprocess/brightfield/local_feature_maps.h"

#include <utility>

#include "base/deterministic_math.h"
#include "preprocess/brightfield/color_resampler.h"

namespace greenseg {
namespace {

constexpr int16_t kMinConcentration = -kConcentrationOne / 2;
constexpr int16_t kMaxConcentration = 4 * kConcentrationOne - 1;

// No stain has a residual this large; gray has it at a transmittance of 1/8. Concentrations are
// attenuated to zero over the last kAttenuationRange below it.
constexpr int16_t kArtifactResidual = 3 * kConcentrationOne / 4;
constexpr int16_t kAttenuationRange = 341;

// value = kZeroLevel + kCompressionGain * asinh(concentration / kKnee). Above the knee, weaker
// staining only offsets the map, and preserves its gradients.
constexpr double kKnee = 0.2;
constexpr double kCompressionGain = 62;

// Returns a table indexed by concentration, from kMinConcentration to kMaxConcentration.
const int8_t* get_compression_table() {
  static const auto table = [] {
    std::array<int8_t, kMaxConcentration - kMinConcentration + 1> values;
    for (int concentration = kMinConcentration; concentration <= kMaxConcentration;
         ++concentration) {
      const double x = concentration / (kKnee * kConcentrationOne);
      const auto log_argument = static_cast<uint32_t>(65536 * (x + std::sqrt(x * x + 1)));
      const double asinh = compute_log(log_argument) - compute_log(65536);
      values[concentration - kMinConcentration] =
          clamp_to_int8(int64_t(kCompressionGain * asinh + 256.5) - 256 + kZeroLevel);
    }
    return values;
  }();
  return table.data() - kMinConcentration;
}

// Returns the extrema of one block, whose `row_count` rows are `stride` pixels apart.
ColorExtrema compute_block_extrema(const uint32_t* colors, int row_count, ptrdiff_t stride) {
  typedef uint8_t Bytes __attribute__((vector_size(16), aligned(4), may_alias));
  typedef uint32_t Pixels __attribute__((vector_size(16)));
  const auto select_min = [](Bytes a, Bytes b) { return a < b ? a : b; };
  const auto select_max = [](Bytes a, Bytes b) { return a > b ? a : b; };
  Bytes low = *reinterpret_cast<const Bytes*>(colors);
  Bytes high = low;
  for (int y = 0; y < row_count; ++y, colors += stride) {
    const Bytes* halves = reinterpret_cast<const Bytes*>(colors);
    low = select_min(low, select_min(halves[0], halves[1]));
    high = select_max(high, select_max(halves[0], halves[1]));
  }
  const auto reduce_pixels = [](Bytes bytes, auto select) {
    Pixels p = Pixels(bytes);
    p = Pixels(select(Bytes(p), Bytes(Pixels{p[2], p[3], p[0], p[1]})));
    bytes = select(Bytes(p), Bytes(Pixels{p[1], p[0], p[3], p[2]}));
    return std::array<uint8_t, 4>{bytes[0], bytes[1], bytes[2], 0};
  };
  return {reduce_pixels(low, select_min), reduce_pixels(high, select_max)};
}

// Averages color over each working pixel. Rows are padded to complete blocks with their last pixel.
void resample_colors(const Image& image, const Grid& grid, int block_column_count, uint32_t* colors,
                     ColorExtrema* block_extrema, ThreadPool& pool) {
  const ColorResampler resampler(image, grid);
  pool.parallel_for(
      grid.y.count, 2 * kStainBlockSize, Stage::kResample, [&](Worker& worker, int begin, int end) {
        const int width = grid.x.count;
        const ptrdiff_t stride = block_column_count * kStainBlockSize;
        for (int y = begin; y < end; ++y) {
          uint32_t* row = colors + y * stride;
          resampler.resample_row(y, row, worker);
          std::fill(row + width, row + stride, row[width - 1]);
        }
        for (int y = begin; y < end; y += kStainBlockSize) {
          ColorExtrema* row = block_extrema + ptrdiff_t{y / kStainBlockSize} * block_column_count;
          for (int x = 0; x < block_column_count; ++x)
            row[x] = compute_block_extrema(colors + y * stride + x * kStainBlockSize,
                                           std::min(kStainBlockSize, end - y), stride);
        }
      });
}

int8_t saturate_to_int8(int16_t value) {
  return static_cast<int8_t>(std::min<int16_t>(std::max<int16_t>(value, -128), 127));
}

// Stores each quantity of one row in a separate array, so that the loops are vectorized.
class RowSeparator {
 public:
  RowSeparator(const FixedPointUnmixing& matrix, int width, ScratchBuffer<int8_t>& arena)
      : matrix_(matrix), width_(width) {
    const ptrdiff_t stride = (width / kStainBlockSize + 4) * kStainBlockSize;
    auto* next_row =
        reinterpret_cast<int16_t*>(arena.reserve(2 * stride * (kLocalStatisticCount + 7))) +
        kStainBlockSize;
    const auto allocate_row = [&] { return std::exchange(next_row, next_row + stride); };
    for (int16_t*& row : local_statistics_) row = allocate_row();
    for (int16_t*& row : channel_densities_) row = allocate_row();
    hematoxylin_ = allocate_row();
    second_stain_ = allocate_row();
    mean_density_ = allocate_row();
    residual_ = allocate_row();
  }

  void separate_row(const uint32_t* colors, const LocalWhitePoint& white_point, int y,
                    const FeatureMap* maps) {
    for (int index = 0; index < kLocalStatisticCount; ++index)
      white_point.interpolate_row(static_cast<LocalStatistic>(index), y, local_statistics_[index]);
    compute_channel_densities(colors);
    unmix_stain(matrix_.hematoxylin, hematoxylin_);
    unmix_stain(matrix_.second_stain, second_stain_);
    unmix_stain(matrix_.mean_density, mean_density_);
    unmix_stain(matrix_.residual, residual_);
    attenuate_artifacts(hematoxylin_);
    attenuate_artifacts(mean_density_);
    write_compressed_row(hematoxylin_, maps[kHematoxylinMap].get_row(y));
    write_compressed_row(second_stain_, maps[kSecondStainMap].get_row(y));
    write_compressed_row(mean_density_, maps[kDensityMap].get_row(y));
    write_relative_row<1>(hematoxylin_, kHematoxylinGain, kZeroLevel,
                          maps[kRelativeHematoxylinMap].get_row(y));
    write_relative_row<1>(mean_density_, kDensityGain, kZeroLevel,
                          maps[kRelativeDensityMap].get_row(y));
    write_relative_row<2>(residual_, kDensityGain, 0, maps[kRelativeResidualMap].get_row(y));
    write_shading_row(maps[kShadingMap].get_row(y));
  }

 private:
  // The densities are relative to the local white point.
  void compute_channel_densities(const uint32_t* colors) {
    const int16_t* densities = get_fine_density_table().data();
    const auto* bytes = reinterpret_cast<const uint8_t*>(colors);
    for (int c = 0, width = width_; c < 3; ++c) {
      int16_t* __restrict out = channel_densities_[c];
      const int16_t* white = local_statistics_[c];
      for (int x = 0; x < width; ++x) out[x] = densities[bytes[4 * x + c]] - white[x];
    }
  }

  void unmix_stain(UnmixingRow weights, int16_t* __restrict out) const {
    const int16_t* r = channel_densities_[0];
    const int16_t* g = channel_densities_[1];
    const int16_t* b = channel_densities_[2];
    for (int x = 0, width = width_; x < width; ++x)
      out[x] = std::min(std::max(weights.unmix_pixel(r[x], g[x], b[x]), kMinConcentration),
                        kMaxConcentration);
  }

  // Black and green artifacts would otherwise give a stronger response than any nearby nucleus.
  void attenuate_artifacts(int16_t* __restrict concentrations) const {
    const int16_t* residual = residual_;
    for (int x = 0, width = width_; x < width; ++x) {
      const int16_t headroom =
          std::min(std::max<int16_t>(kArtifactResidual - residual[x], 0), kAttenuationRange);
      concentrations[x] =
          std::min<int16_t>(concentrations[x], headroom * (kMaxConcentration / kAttenuationRange));
    }
  }

  void write_compressed_row(const int16_t* concentrations, int8_t* __restrict out) const {
    const int8_t* table = get_compression_table();
    for (int x = 0, width = width_; x < width; ++x) out[x] = table[concentrations[x]];
  }

  template <int kFactor>
  void write_relative_row(const int16_t* concentrations, LocalStatistic gain, int16_t zero_level,
                          int8_t* __restrict out) const {
    const int16_t* gains = local_statistics_[gain];
    for (int x = 0, width = width_; x < width; ++x)
      out[x] = saturate_to_int8(
          multiply_high(concentrations[x] * (kFactor * 65536 / kGainOne), gains[x]) + zero_level);
  }

  void write_shading_row(int8_t* __restrict out) const {
    const int16_t* r = local_statistics_[kRedWhitePoint];
    const int16_t* g = local_statistics_[kGreenWhitePoint];
    const int16_t* b = local_statistics_[kBlueWhitePoint];
    const UnmixingRow weights = matrix_.mean_density;
    for (int x = 0, width = width_; x < width; ++x)
      out[x] = saturate_to_int8((weights.unmix_pixel(r[x], g[x], b[x]) >> 3) + kZeroLevel);
  }

  const FixedPointUnmixing& matrix_;
  int width_;
  int16_t* local_statistics_[kLocalStatisticCount];
  int16_t* channel_densities_[3];
  int16_t *hematoxylin_, *second_stain_, *mean_density_, *residual_;
};

}  // namespace

void LocalStainNormalizer::compute_maps(const Image& image, const Grid& grid,
                                        const LocalStainSettings& settings, const FeatureMap* maps,
                                        ThreadPool& pool) {
  pool.get_main_worker().profiler.enter_stage(Stage::kResample);
  const int column_count = static_cast<int>(ceil_div(grid.x.count, kStainBlockSize));
  const int row_count = static_cast<int>(ceil_div(grid.y.count, kStainBlockSize));
  const ptrdiff_t stride = column_count * kStainBlockSize;
  uint32_t* colors = colors_.reserve(uint64_t(stride) * grid.y.count);
  ColorExtrema* block_extrema = block_extrema_.reserve(uint64_t(column_count) * row_count);
  resample_colors(image, grid, column_count, colors, block_extrema, pool);

  pool.get_main_worker().profiler.enter_stage(Stage::kNormalize);
  white_point_.compute_statistics(block_extrema, column_count, row_count, settings, pool);

  const FixedPointUnmixing matrix(settings);
  pool.parallel_for(
      grid.y.count, 2 * kStainBlockSize, Stage::kNormalize,
      [&](Worker& worker, int begin, int end) {
        RowSeparator separator(matrix, grid.x.count, worker.arena);
        for (int y = begin; y < end; ++y)
          separator.separate_row(colors + y * stride, white_point_, y, maps);
        worker.profiler.add_ops(OpCount{82, 114} * (uint64_t(end - begin) * grid.x.count));
      });
}

}  // namespace greenseg
