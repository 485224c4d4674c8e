#include "instances/agents/split_merge.h"

#include <map>

namespace greenseg {
namespace {

constexpr int kMaxThresholdIterations = 24;  // The limit applies per region.

// Repeatedly applies Otsu's threshold within the largest seed, until there are about `target_count`
// seeds.
template <class GetValue>
std::vector<RleMask> find_otsu_seeds(const RleMask& region, size_t target_count, int min_area,
                                     GetValue get_value, Profiler& profiler) {
  std::vector<RleMask> active_seeds{region};
  std::vector<RleMask> final_seeds;
  for (int remaining_iterations = kMaxThresholdIterations;
       remaining_iterations > 0 && !active_seeds.empty() &&
       active_seeds.size() + final_seeds.size() < target_count;
       --remaining_iterations) {
    std::iter_swap(active_seeds.end() - 1,
                   std::max_element(active_seeds.begin(), active_seeds.end(), [](auto& a, auto& b) {
                     return compute_area(a) < compute_area(b);
                   }));
    RleMask seed = std::move(active_seeds.back());
    active_seeds.pop_back();
    Histogram256 histogram{};
    for_each_pixel(seed, [&](int y, int x) { ++histogram[get_value(y, x)]; });
    const int threshold = compute_otsu_threshold(histogram);
    const auto parts = find_components(
        filter_mask(seed, [&](int y, int x) { return get_value(y, x) > threshold; }), min_area);
    profiler.add_ops(OpCount{8, 20} * compute_area(seed));
    const size_t count_before = active_seeds.size() + final_seeds.size() + 1;
    const size_t count_after = count_before - 1 + parts.size();
    // A seed is final if splitting it would move the seed count away from target_count.
    if (parts.empty() || count_after + count_before > 2 * target_count) {
      final_seeds.push_back(std::move(seed));
    } else {
      active_seeds.insert(active_seeds.end(), parts.begin(), parts.end());
    }
  }
  active_seeds.insert(active_seeds.end(), final_seeds.begin(), final_seeds.end());
  return active_seeds;
}

void split_region(RleMask& region, int64_t mean_area, const FeatureMap* values,
                  std::vector<RleMask>& output, Profiler& profiler) {
  const size_t target_count = (compute_area(region) + mean_area / 2) / mean_area;
  const int min_area = static_cast<int>(mean_area / 12 + 1);
  std::vector<RleMask> seeds;
  if (values) {
    seeds = find_otsu_seeds(
        region, target_count, min_area, [&](int y, int x) { return values->get_row(y)[x] + 128; },
        profiler);
  } else {
    PaddedImage distances = compute_distance_transform(region, compute_bounds(region));
    seeds = find_otsu_seeds(
        region, target_count, min_area,
        [&](int y, int x) { return std::min(distances.at(y, x) / 2, 255); }, profiler);
  }
  if (seeds.size() < 2) return output.push_back(std::move(region));
  for (RleMask& part : grow_seeds(seeds, region)) output.push_back(std::move(part));
  profiler.add_ops(OpCount{20, 40} * compute_area(region));
}

std::vector<RleMask> merge_small_regions(std::vector<RleMask> regions, int64_t min_area,
                                         PaddedImage& labels) {
  write_labels(regions, labels);
  DisjointSets sets;
  sets.reset(regions.size());
  for (int index = 0; index < static_cast<int>(regions.size()); ++index) {
    if (compute_area(regions[index]) >= min_area) continue;
    std::map<int, int> boundary_lengths;
    for_each_pixel(regions[index], [&](int y, int x) {
      for (const int neighbor_label :
           {labels.at(y - 1, x), labels.at(y, x - 1), labels.at(y, x + 1), labels.at(y + 1, x)}) {
        if (neighbor_label != 0 && neighbor_label != index + 1)
          ++boundary_lengths[neighbor_label - 1];
      }
    });
    const auto best_neighbor =
        std::max_element(boundary_lengths.begin(), boundary_lengths.end(),
                         [](auto& a, auto& b) { return a.second < b.second; });
    if (best_neighbor != boundary_lengths.end()) sets.merge_sets(index, best_neighbor->first);
  }
  for (int index = static_cast<int>(regions.size()) - 1; index >= 0; --index) {
    if (const int root = sets.find_root(index); root != index) {
      regions[root] = unite_masks(regions[root], regions[index]);
      regions[index].clear();
    }
  }
  regions.erase(
      std::remove_if(regions.begin(), regions.end(), [](auto& region) { return region.empty(); }),
      regions.end());
  return regions;
}

}  // namespace

int compute_otsu_threshold(const Histogram256& histogram) {
  double total_count = 0;
  double total_sum = 0;
  double lower_count = 0;
  double lower_sum = 0;
  double max_variance = 0;
  for (int bin = 0; bin < 256; ++bin) {
    total_count += histogram[bin];
    total_sum += 1.0 * bin * histogram[bin];
  }
  int threshold = 255;
  for (int bin = 0; bin < 255; ++bin) {
    lower_count += histogram[bin];
    lower_sum += 1.0 * bin * histogram[bin];
    if (histogram[bin] == 0 || lower_count == total_count) continue;
    const double mean_difference =
        (total_sum - lower_sum) / (total_count - lower_count) - lower_sum / lower_count;
    if (const double between_class_variance =
            mean_difference * mean_difference * lower_count * (total_count - lower_count);
        between_class_variance > max_variance) {
      max_variance = between_class_variance;
      threshold = bin;
    }
  }
  return threshold;
}

void write_labels(const std::vector<RleMask>& regions, PaddedImage& labels) {
  std::fill(labels.values.begin(), labels.values.end(), 0);
  for (size_t i = 0; i < regions.size(); ++i) labels.fill(regions[i], static_cast<int32_t>(i + 1));
}

std::vector<RleMask> split_and_merge_regions(std::vector<RleMask> regions, const FeatureMap* values,
                                             const AgentSettings& settings, PaddedImage& labels,
                                             ThreadPool& thread_pool) {
  if (regions.empty()) return regions;
  // The mean is weighted by area, so that tiny regions do not lower it.
  int64_t total_area = 0;
  int64_t squared_area_sum = 0;
  for (const RleMask& region : regions) {
    const int64_t area = compute_area(region);
    total_area += area;
    squared_area_sum += area * area;
  }
  const int64_t mean_area = squared_area_sum / total_area;
  regions = flat_map_regions(
      regions, thread_pool, Stage::kRegions, [&](RleMask& region, auto& output, Worker& worker) {
        if (int64_t{100} * compute_area(region) > mean_area * settings.split_percent &&
            can_be_split(region)) {
          split_region(region, mean_area, values, output, worker.profiler);
        } else {
          output.push_back(std::move(region));
        }
      });
  thread_pool.get_main_worker().profiler.enter_stage(Stage::kRegions);
  thread_pool.get_main_worker().profiler.add_ops(OpCount{0, 4} *
                                                 (labels.values.size() + total_area));
  return merge_small_regions(std::move(regions), mean_area * settings.merge_percent / 100, labels);
}

}  // namespace greenseg
