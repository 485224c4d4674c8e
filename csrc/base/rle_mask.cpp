#include "base/rle_mask.h"

#include <tuple>

namespace greenseg {

int compute_area(const RleMask& mask) {
  int area = 0;
  for (const Run& run : mask) area += run.end - run.begin;
  return area;
}

Box compute_bounds(const RleMask& mask) {
  int left = mask[0].begin;
  int right = mask[0].end;
  for (const Run& run : mask) {
    left = std::min(left, run.begin);
    right = std::max(right, run.end);
  }
  return {left, mask[0].y, right - left, mask.back().y - mask[0].y + 1};
}

std::vector<RleMask> find_components(const RleMask& mask, int min_area_px) {
  DisjointSets sets;
  sets.reset(mask.size());
  for_each_adjacent_run_pair(mask, 0, [&](int upper, int lower) { sets.merge_sets(upper, lower); });
  std::vector<int> areas(mask.size());
  std::vector<int> component_indices(mask.size());
  for (size_t i = 0; i < mask.size(); ++i) areas[sets.find_root(i)] += mask[i].end - mask[i].begin;
  std::vector<RleMask> components;
  for (int i = 0; i < static_cast<int>(mask.size()); ++i) {
    const int root = sets.find_root(i);
    if (areas[root] < min_area_px) continue;
    if (root == i) {
      component_indices[i] = static_cast<int>(components.size());
      components.emplace_back();
    }
    components[component_indices[root]].push_back(mask[i]);
  }
  return components;
}

RleMask fill_holes(const RleMask& component, int max_hole_area_px) {
  const Box box = compute_bounds(component);
  if (static_cast<int>(component.size()) == box.height) return component;
  // `background` is the complement within the bounding box plus one pixel. Its run 0 is exterior.
  const int left = box.x - 1;
  const int right = box.x + box.width + 1;
  RleMask background{{box.y - 1, left, right}};
  for (size_t i = 0; i < component.size(); ++i) {
    const Run& run = component[i];
    if (i == 0 || component[i - 1].y != run.y) background.push_back({run.y, left, run.begin});
    const bool is_last_in_row = i + 1 == component.size() || component[i + 1].y != run.y;
    background.push_back({run.y, run.end, is_last_in_row ? right : component[i + 1].begin});
  }
  background.push_back({box.y + box.height, left, right});
  DisjointSets sets;
  sets.reset(background.size());
  for_each_adjacent_run_pair(background, 0,
                             [&](int upper, int lower) { sets.merge_sets(upper, lower); });
  std::vector<int> areas(background.size());
  for (size_t i = 0; i < background.size(); ++i)
    areas[sets.find_root(i)] += background[i].end - background[i].begin;
  RleMask holes;
  for (size_t i = 0; i < background.size(); ++i) {
    if (sets.find_root(i) != 0 && areas[sets.find_root(i)] <= max_hole_area_px)
      holes.push_back(background[i]);
  }
  return unite_masks(component, holes);
}

RleMask unite_masks(const RleMask& a, const RleMask& b) {
  RleMask runs = a;
  runs.insert(runs.end(), b.begin(), b.end());
  std::stable_sort(runs.begin(), runs.end(), [](const Run& lhs, const Run& rhs) {
    return std::tie(lhs.y, lhs.begin) < std::tie(rhs.y, rhs.begin);
  });
  RleMask merged;
  for (const Run& run : runs) {
    if (merged.empty() || merged.back().y != run.y || merged.back().end < run.begin)
      merged.push_back(run);
    merged.back().end = std::max(merged.back().end, run.end);
  }
  return merged;
}

RleMask subtract_mask(const RleMask& mask, const RleMask& removed) {
  RleMask difference;
  auto first_gap = removed.begin();
  for (Run run : mask) {
    while (first_gap != removed.end() &&
           std::tie(first_gap->y, first_gap->end) <= std::tie(run.y, run.begin))
      ++first_gap;
    for (auto gap = first_gap; gap != removed.end() && gap->y == run.y && gap->begin < run.end;
         ++gap) {
      if (gap->begin > run.begin) difference.push_back({run.y, run.begin, gap->begin});
      run.begin = gap->end;
    }
    if (run.begin < run.end) difference.push_back(run);
  }
  return difference;
}

void rasterize_masks(const std::vector<RleMask>& masks, Box box, uint32_t* labels) {
  std::fill_n(labels, size_t(box.width) * box.height, 0);
  for (uint32_t i = 0; i < masks.size(); ++i) {
    for (const Run& run : masks[i])
      std::fill_n(labels + ptrdiff_t{run.y - box.y} * box.width + run.begin - box.x,
                  run.end - run.begin, i + 1);
  }
}

bool contains_pixel(const RleMask& mask, int y, int x) {
  const auto run = std::partition_point(mask.begin(), mask.end(), [&](const Run& candidate) {
    return std::tie(candidate.y, candidate.end) <= std::tie(y, x);
  });
  return run != mask.end() && run->y == y && run->begin <= x;
}

bool can_be_split(const RleMask& component) {
  const Box box = compute_bounds(component);
  return int64_t{box.width} * box.height <= kMaxSplitBoxAreaPx;
}

std::vector<RleMask> grow_seeds(const std::vector<RleMask>& seeds, const RleMask& component) {
  PaddedImage labels(compute_bounds(component));
  labels.fill(component, -1);
  std::vector<int32_t*> queue;
  for (size_t seed = 0; seed < seeds.size(); ++seed) {
    labels.fill(seeds[seed], static_cast<int32_t>(seed + 1));
    for_each_pixel(seeds[seed], [&](int y, int x) { queue.push_back(&labels.at(y, x)); });
  }
  for (size_t head = 0; head < queue.size(); ++head) {
    int32_t* pixel = queue[head];
    for (int32_t* neighbor : {pixel - labels.stride, pixel - 1, pixel + 1, pixel + labels.stride}) {
      if (*neighbor >= 0) continue;
      *neighbor = *pixel;
      queue.push_back(neighbor);
    }
  }
  std::vector<RleMask> masks(seeds.size());
  for (const Run& run : component) {
    for (int x = run.begin; x < run.end;) {
      const int begin = x;
      const int label = labels.at(run.y, x);
      while (x < run.end && labels.at(run.y, x) == label) ++x;
      if (label > 0) masks[label - 1].push_back({run.y, begin, x});
    }
  }
  return masks;
}

PaddedImage compute_distance_transform(const RleMask& mask, Box box) {
  PaddedImage distances(box);
  const auto sweep_run = [&](int32_t* pixel, int count, int step) {
    for (const int row_step = step * distances.stride; count > 0; --count, pixel += step) {
      *pixel = std::min(*pixel, std::min(std::min(pixel[-step], pixel[-row_step]) + 5,
                                         std::min(pixel[-row_step - 1], pixel[1 - row_step]) + 7));
    }
  };
  distances.fill(mask, INT32_MAX);
  for (const Run& run : mask) sweep_run(&distances.at(run.y, run.begin), run.end - run.begin, 1);
  for (auto run = mask.rbegin(); run != mask.rend(); ++run) {
    sweep_run(&distances.at(run->y, run->end - 1), run->end - run->begin, -1);
  }
  return distances;
}

}  // namespace greenseg
