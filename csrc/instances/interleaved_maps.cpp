#include "instances/interleaved_maps.h"

namespace greenseg {
namespace {

constexpr int kBandRows = 16;

void append_runs(const uint8_t* heights, int y, int width, std::vector<Run>& runs) {
  const auto load_8_bytes = [&](int x) {
    uint64_t bytes;
    std::memcpy(&bytes, heights + x, sizeof bytes);
    return bytes;
  };
  for (int x = 0; x < width;) {
    while (x + 8 <= width && load_8_bytes(x) == 0) x += 8;
    while (x < width && heights[x] == 0) ++x;
    const int begin = x;
    while (heights[x] != 0) ++x;  // The zero padding terminates the loop.
    if (x > begin) runs.push_back({y, begin, x});
  }
}

}  // namespace

void InterleavedMaps::interleave_maps(const FeatureMap* maps, int mask_level,
                                      ThreadPool& thread_pool) {
  width = maps->width;
  height = maps->height;
  stride = width + 2;
  const size_t padded_size = static_cast<size_t>(stride) * (height + 2);
  pixels = pixels_.reserve(padded_size);
  heights = heights_.reserve(padded_size + kHeightLanes);
  basin_ids = basin_ids_.reserve(padded_size);

  std::vector<std::vector<Run>> band_runs(ceil_div(height + 2, kBandRows));
  thread_pool.parallel_for(
      height + 2, kBandRows, Stage::kWatershed, [&](Worker& worker, int begin, int end) {
        const int column_count = width;
        const int8_t level = static_cast<int8_t>(mask_level);
        for (int y = begin - 1; y < end - 1; ++y) {
          uint32_t* __restrict pixel_row = pixels + get_pixel_index(y, 0);
          uint8_t* __restrict height_row = heights + get_pixel_index(y, 0);
          const int8_t* foreground_row = maps[0].get_row(y);
          const int8_t* height_input_row = maps[1].get_row(y);
          const int8_t* intensity_row = maps[2].get_row(y);
          const int8_t* second_intensity_row = maps[3].get_row(y);
          for (int x = 0; x < column_count; ++x) {
            pixel_row[x] = (uint32_t{uint8_t(foreground_row[x])} |
                            uint32_t{uint8_t(height_input_row[x])} << 8 |
                            uint32_t{uint8_t(intensity_row[x])} << 16 |
                            uint32_t{uint8_t(second_intensity_row[x])} << 24) ^
                           0x80808080;
          }
          for (int x = 0; x < column_count; ++x) {
            const uint8_t unsigned_height = std::max<uint8_t>(height_input_row[x] ^ 0x80, 1);
            height_row[x] = foreground_row[x] > level ? unsigned_height : 0;
          }
          pixel_row[-1] = pixel_row[0];
          pixel_row[column_count] = pixel_row[column_count - 1];
          height_row[-1] = height_row[column_count] = 0;
          if (y < 0 || y == height) std::memset(height_row, 0, column_count);
          append_runs(height_row, y, column_count, band_runs[begin / kBandRows]);
        }
        worker.profiler.add_ops(OpCount{12, 12} *
                                (static_cast<uint64_t>(end - begin) * column_count));
      });

  Profiler& profiler = thread_pool.get_main_worker().profiler;
  profiler.enter_stage(Stage::kWatershed);
  std::vector<Run> raster_runs;
  for (const std::vector<Run>& band : band_runs)
    raster_runs.insert(raster_runs.end(), band.begin(), band.end());
  DisjointSets sets;
  sets.reset(raster_runs.size());
  for_each_adjacent_run_pair(raster_runs, 1,
                             [&](int upper, int lower) { sets.merge_sets(upper, lower); });

  // At each component's first run, this holds the run count and later the next output index.
  std::vector<int> output_indices(raster_runs.size());
  for (size_t run = 0; run < raster_runs.size(); ++run) ++output_indices[sets.find_root(run)];
  component_starts.assign(1, 0);
  for (int& output_index : output_indices) {
    if (output_index == 0) continue;
    component_starts.push_back(component_starts.back() + output_index);
    output_index = component_starts.back() - output_index;
  }
  runs.resize(raster_runs.size());
  for (size_t run = 0; run < raster_runs.size(); ++run)
    runs[output_indices[sets.find_root(run)]++] = raster_runs[run];
  profiler.add_ops(OpCount{30, 100} * raster_runs.size());
}

}  // namespace greenseg
