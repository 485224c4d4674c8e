#include "preprocess/brightfield/stain_separation.h"

#include "preprocess/brightfield/color_resampler.h"

namespace greenseg {
namespace {

// Stores each channel's contribution to all maps as one vector, so that a pixel takes three
// lookups.
class SeparationTable {
 public:
  typedef int32_t MapValues __attribute__((vector_size(16)));

  explicit SeparationTable(const StainTransform& transform) {
    static const std::array<int32_t, 256> densities = make_density_table(kFlare);
    for (int c = 0; c < 3; ++c) {
      MapValues weights{};
      MapValues bias{};
      for (int map = 0; map < kStainMapCount; ++map) {
        weights[map] = transform.weights[map][c];
        bias[map] = c == 0 ? transform.bias[map] : 0;
      }
      for (int value = 0; value < 256; ++value)
        contributions_[c][value] = weights * densities[value] + bias;
    }
  }

  MapValues sum_contributions(uint64_t red, uint64_t green, uint64_t blue) const {
    return contributions_[0][red] + contributions_[1][green] + contributions_[2][blue];
  }

 private:
  MapValues contributions_[3][256];
};

void deinterleave_row(const int32_t* __restrict sums, int width, int8_t* __restrict hematoxylin,
                      int8_t* __restrict eosin, int8_t* __restrict density) {
  const auto to_int8 = [](int32_t sum) {
    return static_cast<int8_t>(std::clamp<int16_t>(static_cast<int16_t>(sum >> 16), -128, 127));
  };
  for (int x = 0; x < width; ++x, sums += 4) {
    hematoxylin[x] = to_int8(sums[0]);
    eosin[x] = to_int8(sums[1]);
    density[x] = to_int8(sums[2]);
  }
}

}  // namespace

void separate_stains(const Image& image, const Grid& grid, const StainTransform& transform,
                     const FeatureMap* maps, ThreadPool& pool) {
  pool.get_main_worker().profiler.enter_stage(Stage::kResample);
  const ColorResampler resampler(image, grid);
  const SeparationTable table(transform);
  pool.parallel_for(grid.y.count, 16, Stage::kResample, [&](Worker& worker, int begin, int end) {
    const int width = grid.x.count;
    std::vector<uint32_t> colors(width);
    std::vector<int32_t> sums(4 * width);
    for (int y = begin; y < end; ++y) {
      resampler.resample_row(y, colors.data(), worker);
      for (int x = 0; x < width; ++x) {
        const SeparationTable::MapValues sum = table.sum_contributions(
            colors[x] & 0xff, colors[x] >> 8 & 0xff, colors[x] >> 16 & 0xff);
        __builtin_memcpy(&sums[4 * x], &sum, sizeof sum);
      }
      deinterleave_row(sums.data(), width, maps[0].get_row(y), maps[1].get_row(y),
                       maps[2].get_row(y));
    }
    worker.profiler.add_ops(OpCount{22, 87} * (uint64_t{1} * (end - begin) * width));
  });
}

}  // namespace greenseg
