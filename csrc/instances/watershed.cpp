#include "instances/watershed.h"

#include <cstdlib>
#include <tuple>

namespace greenseg {
namespace {

constexpr int kFullWeight = 40;          // Foreground this far above mask_level has full weight.
constexpr int kMaxPeakDistancePx = 128;  // The unit is working pixels from a basin's peak.

}  // namespace

// Follows the steepest ascent from every pixel to a peak; ties go to the earlier neighbor in raster
// order. This needs no queue, and a pixel's basin depends only on the pixels along its path. Writes
// the bitwise complement of the initial basin index to maps.basin_ids.
Watershed::Pixels Watershed::label_by_steepest_ascent(InterleavedMaps& maps, Runs runs) {
  const int stride = maps.stride;
  const int neighbor_offsets[9] = {stride + 1, stride,     stride - 1, 1,          0,
                                   -1,         1 - stride, -stride,    -1 - stride};
  int32_t* next = maps.basin_ids;
  size_t area = 0;
  for (const Run& run : runs) area += run.end - run.begin;
  int32_t* const pixel_indices = pixels_.reserve(area + kHeightLanes);
  uint8_t* const directions = directions_.reserve(area + kHeightLanes);
  area = 0;
  for (const Run& run : runs) {
    for (int i = maps.get_pixel_index(run.y, run.begin), end = i + run.end - run.begin; i < end;
         i += kHeightLanes) {
      typedef uint8_t Heights __attribute__((vector_size(kHeightLanes), aligned(1), may_alias));
      Heights max_height{};
      Heights direction{};
      for (uint8_t k = 0; k < 9; ++k) {
        const Heights height =
            *reinterpret_cast<const Heights*>(maps.heights + i + neighbor_offsets[k]);
        max_height = height > max_height ? height : max_height;
        direction = height == max_height ? Heights{} + k : direction;
      }
      for (int lane = 0; lane < kHeightLanes; ++lane) pixel_indices[area + lane] = i + lane;
      std::memcpy(directions + area, &direction, sizeof direction);
      area += std::min(end - i, kHeightLanes);
    }
  }
  const Pixels pixels{pixel_indices, pixel_indices + area};
  peaks_.clear();
  const uint8_t* direction = directions;
  for (const int i : pixels) {
    next[i] = i + neighbor_offsets[*direction++];
    if (next[i] != i) continue;
    next[i] = ~static_cast<int>(peaks_.size());
    peaks_.push_back(i);
  }
  if (peaks_.size() == 1) {
    for (const int i : pixels) next[i] = ~0;
    return pixels;
  }
  // Branch-free pointer jumping, in alternating forward and backward sweeps, resolves the paths.
  const auto jump_pointer = [&](int i) { return next[i] = next[next[i] < 0 ? i : next[i]]; };
  for (int sign_bits = 0; sign_bits >= 0;) {
    for (const int i : pixels) jump_pointer(i);
    sign_bits = -1;
    for (const int32_t* i = pixels.last; i != pixel_indices;) sign_bits &= jump_pointer(*--i);
  }
  return pixels;
}

void Watershed::merge_shallow_basins(const InterleavedMaps& maps, Pixels pixels,
                                     int min_basin_depth) {
  const uint8_t* heights = maps.heights;
  saddles_.clear();
  for (const int i : peaks_.size() > 1 ? pixels : Pixels{}) {
    for (const int neighbor : {i + 1, i + maps.stride}) {
      if ((heights[neighbor] == 0) | (maps.basin_ids[neighbor] == maps.basin_ids[i])) continue;
      const Saddle saddle{~maps.basin_ids[i], ~maps.basin_ids[neighbor],
                          std::min(heights[i], heights[neighbor])};
      const int lower_peak = std::min(heights[peaks_[saddle.a]], heights[peaks_[saddle.b]]);
      if (lower_peak - saddle.height <= min_basin_depth) saddles_.push_back(saddle);
    }
  }
  std::sort(saddles_.begin(), saddles_.end(), [](const Saddle& p, const Saddle& q) {
    return std::tie(q.height, p.a, p.b) < std::tie(p.height, q.a, q.b);
  });
  sets_.reset(peaks_.size());
  for (const Saddle& saddle : saddles_) {
    const int a = peaks_[sets_.find_root(saddle.a)];
    const int b = peaks_[sets_.find_root(saddle.b)];
    if (a == b || std::min(heights[a], heights[b]) - saddle.height > min_basin_depth) continue;
    peaks_[sets_.merge_sets(saddle.a, saddle.b)] = heights[b] > heights[a] ? b : a;
  }

  basins.clear();
  merged_basin_indices_.resize(peaks_.size());
  for (int initial_basin = 0; initial_basin < static_cast<int>(peaks_.size()); ++initial_basin) {
    const int root = sets_.find_root(initial_basin);
    merged_basin_indices_[initial_basin] =
        root == initial_basin ? static_cast<int>(basins.size()) : merged_basin_indices_[root];
    if (root != initial_basin) continue;
    Basin& basin = basins.emplace_back();
    basin.peak = heights[peaks_[initial_basin]];
    basin.peak_y = peaks_[initial_basin] / maps.stride - 1;
    basin.peak_x = peaks_[initial_basin] % maps.stride - 1;
  }
}

Contact& Watershed::get_or_add_contact(int a, int b) {
  const Basin& lower_degree_basin =
      basins[basins[a].contacts.size() < basins[b].contacts.size() ? a : b];
  for (const int contact_index : lower_degree_basin.contacts) {
    if (contacts[contact_index].a == std::min(a, b) &&
        contacts[contact_index].b == std::max(a, b)) {
      return contacts[contact_index];
    }
  }
  basins[a].contacts.push_back(static_cast<int>(contacts.size()));
  basins[b].contacts.push_back(static_cast<int>(contacts.size()));
  return contacts.emplace_back(Contact{std::min(a, b), std::max(a, b)});
}

void Watershed::accumulate_basin_statistics(InterleavedMaps& maps, Runs runs, int first_id,
                                            int mask_level) {
  contacts.clear();
  for (const Run& run : runs) {
    for (int x = run.begin, i = maps.get_pixel_index(run.y, x); x < run.end;) {
      const int basin_index = merged_basin_indices_[~maps.basin_ids[i]];
      Basin& basin = basins[basin_index];
      const auto accumulate_edge = [&](int neighbor, bool is_outside_image, bool is_labeled,
                                       ChannelVector values) {
        if (maps.heights[neighbor] != 0) {
          if (!is_labeled || maps.basin_ids[neighbor] == first_id + basin_index) return;
          Contact& contact = get_or_add_contact(basin_index, maps.basin_ids[neighbor] - first_id);
          ++contact.length;
          contact.sums += values + maps.get_channels(neighbor);
          contact.saddle =
              std::max<int>(contact.saddle, std::min(maps.heights[i], maps.heights[neighbor]));
        } else if (is_outside_image) {
          ++basin.border_edge_count;
        } else {
          ++basin.background_edge_count;
          basin.inner_edge_sums += values;
          basin.outer_edge_sums += maps.get_channels(neighbor);
        }
      };
      // Each iteration processes one segment of the run that lies within a single basin.
      const int begin = x;
      Moments segment_moments;
      accumulate_edge(i - 1, x == 0, true, maps.get_channels(i));
      for (; x < run.end && merged_basin_indices_[~maps.basin_ids[i]] == basin_index; ++x, ++i) {
        const ChannelVector values = maps.get_channels(i);
        const int64_t weight = std::min(maps.get_foreground(i) - mask_level, kFullWeight);
        const int64_t dx = std::min(x - begin, 2 * kMaxPeakDistancePx);
        maps.basin_ids[i] = first_id + basin_index;
        basin.sums += values;
        basin.squared_sums += values * values;
        segment_moments.mass += weight;
        segment_moments.x += weight * dx;
        segment_moments.xx += weight * dx * dx;
        accumulate_edge(i - maps.stride, run.y == 0, true, values);
        accumulate_edge(i + maps.stride, run.y + 1 == maps.height, false, values);
        if (x + 1 == run.end) accumulate_edge(i + 1, run.end == maps.width, false, values);
      }
      basin.area += x - begin;
      const int dy = run.y - basin.peak_y;
      const int dx = begin - basin.peak_x;
      basin.is_oversized |= std::max({std::abs(dy), -dx, x - basin.peak_x}) > kMaxPeakDistancePx;
      if (!basin.is_oversized) basin.moments.add_moments(segment_moments, dy, dx);
    }
  }
}

void Watershed::flood_component(InterleavedMaps& maps, int component, int first_id,
                                WatershedSettings settings, Profiler& profiler) {
  profiler.enter_stage(Stage::kWatershed);
  const Runs runs{&maps.runs[maps.component_starts[component]],
                  maps.runs.data() + maps.component_starts[component + 1]};
  merge_shallow_basins(maps, label_by_steepest_ascent(maps, runs), settings.min_basin_depth);
  accumulate_basin_statistics(maps, runs, first_id, settings.mask_level);
  for (const Basin& basin : basins) {
    profiler.add_ops(OpCount{80, 70} * basin.area);
    profiler.add_ops(OpCount{16, 70} * basin.background_edge_count);
  }
  for (const Contact& contact : contacts) profiler.add_ops(OpCount{24, 60} * contact.length);
}

}  // namespace greenseg
