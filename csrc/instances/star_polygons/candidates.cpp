#include "instances/star_polygons/candidates.h"

#include <cmath>
#include <tuple>

#include "engine/feature_table.h"

namespace greenseg {
namespace {

struct BasinGroup {
  int basins[kMaxBasinCount] = {};
  int count = 0;

  const int* begin() const { return basins; }
  const int* end() const { return basins + count; }
  bool contains(int basin) const { return std::find(begin(), end(), basin) != end(); }
};

// Totals over a candidate's internal contacts, or over its contacts with other basins.
struct ContactTotals {
  int length = 0;
  ChannelVector sums{};

  void add_contact(const Contact& contact) {
    length += contact.length;
    sums += contact.sums;
  }
};

Ellipse fit_ellipse(const Moments& moments, const Basin& anchor) {
  const double mass = static_cast<double>(moments.mass);
  const double y = moments.y / mass;
  const double x = moments.x / mass;
  const double yy = moments.yy / mass - y * y + 1.0 / 12;
  const double xx = moments.xx / mass - x * x + 1.0 / 12;
  const double xy = moments.xy / mass - x * y;
  // The ellipse's matrix is twice the square root of the covariance matrix.
  const double sqrt_determinant = std::sqrt(yy * xx - xy * xy);
  const double gain = 2 / std::sqrt(yy + xx + 2 * sqrt_determinant);
  return {anchor.peak_y,
          anchor.peak_x,
          y,
          x,
          (yy + sqrt_determinant) * gain,
          (xx + sqrt_determinant) * gain,
          xy * gain,
          2 * std::sqrt(sqrt_determinant)};
}

// docs/model-format.md lists the features in this order.
void compute_region_features(const Watershed& watershed, const BasinGroup& members,
                             const Basin& merged, Candidate& candidate) {
  ContactTotals inner, outer;
  int min_peak = 255;
  int min_basin_area = merged.area;
  int inner_saddle = 255;
  int outer_saddle = 0;
  int neighbor_peak = 0;
  int neighbor_area = 0;
  for (const int member : members) {
    const Basin& basin = watershed.basins[member];
    min_peak = std::min(min_peak, basin.peak);
    min_basin_area = std::min(min_basin_area, basin.area);
    for (const int index : basin.contacts) {
      const Contact& contact = watershed.contacts[index];
      const int neighbor = contact.a + contact.b - member;
      if (!members.contains(neighbor)) {
        outer.add_contact(contact);
        if (contact.saddle <= outer_saddle) continue;
        outer_saddle = contact.saddle;
        neighbor_peak = watershed.basins[neighbor].peak;
        neighbor_area = watershed.basins[neighbor].area;
      } else if (member < neighbor) {
        inner.add_contact(contact);
        inner_saddle = std::min(inner_saddle, contact.saddle);
      }
    }
  }

  const Ellipse& ellipse = candidate.ellipse;
  const double mean_axis = (ellipse.yy + ellipse.xx) / 2;
  const double half_difference = (ellipse.yy - ellipse.xx) / 2;
  const double axis_deviation =
      std::sqrt(half_difference * half_difference + ellipse.xy * ellipse.xy);
  const double minor = mean_axis - axis_deviation;
  const double major = mean_axis + axis_deviation;
  const double ellipse_area = 3.14159 * ellipse.radius * ellipse.radius;
  const int perimeter = merged.background_edge_count + merged.border_edge_count + outer.length + 1;
  const auto truncate_to_int = [](double value) { return static_cast<int>(std::min(value, 1e6)); };
  const auto compute_mean = [](ChannelVector sums, int count, int channel) {
    return count > 0 ? static_cast<int>(sums[channel] / count) - kByteZero : -kByteZero;
  };

  FeatureWriter features(candidate.features);
  features << compute_log2_x16(merged.area) - 96 << truncate_to_int(minor * 12) - 96
           << truncate_to_int(major * 6) - 96 << truncate_to_int(minor / major * 127)
           << truncate_to_int(merged.area / ellipse_area * 400) - 400
           << truncate_to_int(merged.moments.mass / ellipse_area * 6) - 128
           << truncate_to_int(perimeter / std::sqrt(merged.area) * 32) - 160 << members.count
           << merged.peak - kByteZero << min_peak - kByteZero << 127 * min_basin_area / merged.area
           << truncate_to_int(std::sqrt(ellipse.y * ellipse.y + ellipse.x * ellipse.x) /
                              ellipse.radius * 64)
           << 127 * merged.border_edge_count / perimeter
           << truncate_to_int(inner.length / ellipse.radius * 16) << inner_saddle - kByteZero
           << min_peak - inner_saddle << 127 * outer.length / perimeter << outer_saddle - kByteZero
           << merged.peak - outer_saddle << neighbor_peak - outer_saddle
           << neighbor_peak - merged.peak
           << compute_log2_x16(neighbor_area) - compute_log2_x16(merged.area)
           << truncate_to_int(outer.length / ellipse.radius * 16)
           << compute_log2_x16(merged.area + neighbor_area) - 96;
  for (int channel = 0; channel < kChannelCount; ++channel) {
    const int interior_mean = compute_mean(merged.sums, merged.area, channel);
    const double exact_mean = static_cast<double>(merged.sums[channel]) / merged.area;
    const double variance =
        static_cast<double>(merged.squared_sums[channel]) / merged.area - exact_mean * exact_mean;
    const int inner_edge_mean =
        compute_mean(merged.inner_edge_sums, merged.background_edge_count, channel);
    const int outer_edge_mean =
        compute_mean(merged.outer_edge_sums, merged.background_edge_count, channel);
    features << interior_mean << truncate_to_int(std::sqrt(std::max(variance, 0.0)) * 4) - 64
             << outer_edge_mean << interior_mean - outer_edge_mean
             << inner_edge_mean - outer_edge_mean << interior_mean - inner_edge_mean
             << interior_mean - compute_mean(inner.sums, 2 * inner.length, channel)
             << interior_mean - compute_mean(outer.sums, 2 * outer.length, channel);
  }
}

class CandidateGenerator {
 public:
  CandidateGenerator(const Watershed& watershed, int first_basin, const OutlineSettings& settings,
                     std::vector<Candidate>& candidates)
      : watershed_(watershed),
        first_basin_(first_basin),
        settings_(settings),
        candidates_(candidates) {}

  // Returns false if the union is too large to be a nucleus.
  bool add_candidate(const BasinGroup& members) {
    const Basin& highest_basin =
        watershed_.basins[*std::max_element(members.begin(), members.end(), [&](int a, int b) {
          return watershed_.basins[a].peak < watershed_.basins[b].peak;
        })];
    Basin merged;
    merged.peak = highest_basin.peak;
    for (const int member : members) {
      const Basin& basin = watershed_.basins[member];
      merged.area += basin.area;
      if (basin.is_oversized || merged.area > settings_.max_area) return false;
      merged.moments.add_moments(basin.moments, basin.peak_y - highest_basin.peak_y,
                                 basin.peak_x - highest_basin.peak_x);
      merged.sums += basin.sums;
      merged.squared_sums += basin.squared_sums;
      merged.background_edge_count += basin.background_edge_count;
      merged.border_edge_count += basin.border_edge_count;
      merged.inner_edge_sums += basin.inner_edge_sums;
      merged.outer_edge_sums += basin.outer_edge_sums;
    }
    if (merged.area < settings_.min_area) return true;

    Candidate& candidate = candidates_.emplace_back();
    for (const int member : members)
      candidate.basins[candidate.basin_count++] = first_basin_ + member;
    candidate.ellipse = fit_ellipse(merged.moments, highest_basin);
    const int foreground =
        static_cast<int>(merged.sums[kForegroundChannel] / merged.area) - kByteZero;
    candidate.edge_level = std::min(0, (foreground + settings_.mask_level - 1) >> 1);
    compute_region_features(watershed_, members, merged, candidate);
    return true;
  }

  // Adds each pair of basins that have a shallow contact, and the unions that result from merging
  // across contacts in order of ascending depth.
  void add_unions() {
    std::vector<std::pair<int, int>> order;
    for (size_t i = 0; i < watershed_.contacts.size(); ++i) {
      const Contact& contact = watershed_.contacts[i];
      const int depth =
          std::min(watershed_.basins[contact.a].peak, watershed_.basins[contact.b].peak) -
          contact.saddle;
      if (depth <= settings_.max_union_depth) order.emplace_back(depth, i);
    }
    if (order.empty()) return;
    std::sort(order.begin(), order.end());
    DisjointSets sets;
    sets.reset(watershed_.basins.size());
    std::vector<BasinGroup> groups(watershed_.basins.size());
    for (size_t basin = 0; basin < groups.size(); ++basin)
      groups[basin] = {{static_cast<int>(basin)}, 1};
    for (const auto& entry : order) {
      const Contact& contact = watershed_.contacts[entry.second];
      if (!add_candidate({{contact.a, contact.b}, 2})) continue;
      const int a = sets.find_root(contact.a);
      const int b = sets.find_root(contact.b);
      if (a == b || groups[a].count + groups[b].count > kMaxBasinCount) continue;
      BasinGroup merged_group = groups[a];
      for (const int basin : groups[b]) merged_group.basins[merged_group.count++] = basin;
      if (merged_group.count == 2 || add_candidate(merged_group))
        groups[sets.merge_sets(a, b)] = merged_group;
    }
  }

 private:
  const Watershed& watershed_;
  int first_basin_;
  const OutlineSettings& settings_;
  std::vector<Candidate>& candidates_;
};

}  // namespace

void generate_candidates(const Watershed& watershed, int first_basin,
                         const OutlineSettings& settings, std::vector<Candidate>& candidates,
                         Profiler& profiler) {
  profiler.enter_stage(Stage::kCandidates);
  const size_t initial_count = candidates.size();
  CandidateGenerator generator(watershed, first_basin, settings, candidates);
  for (int basin = 0; basin < static_cast<int>(watershed.basins.size()); ++basin)
    generator.add_candidate({{basin}, 1});
  generator.add_unions();
  profiler.add_ops(OpCount{400, 700, 90} * (candidates.size() - initial_count));
}

std::vector<int> suppress_non_maxima(const std::vector<Candidate>& candidates, int basin_count,
                                     int min_score) {
  std::vector<std::pair<int, int>> order;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (candidates[i].score >= min_score) order.emplace_back(-candidates[i].score, i);
  }
  std::sort(order.begin(), order.end());
  std::vector<int> selected_candidates(basin_count, -1);
  for (const auto& entry : order) {
    const int* first = candidates[entry.second].basins;
    const int* last = first + candidates[entry.second].basin_count;
    if (std::any_of(first, last, [&](int basin) { return selected_candidates[basin] >= 0; }))
      continue;
    std::for_each(first, last, [&](int basin) { selected_candidates[basin] = entry.second; });
  }
  return selected_candidates;
}

void prefilter_candidates(std::vector<Candidate>& candidates, int basin_count, int min_score,
                          int max_score_gap) {
  std::vector<int> required_scores = suppress_non_maxima(candidates, basin_count, min_score);
  for (int& entry : required_scores) {
    entry = entry < 0 ? min_score : std::max(min_score, candidates[entry].score - max_score_gap);
  }
  const auto is_suppressed = [&](const Candidate& candidate) {
    return std::any_of(candidate.basins, candidate.basins + candidate.basin_count,
                       [&](int basin) { return candidate.score < required_scores[basin]; });
  };
  candidates.erase(std::remove_if(candidates.begin(), candidates.end(), is_suppressed),
                   candidates.end());
}

}  // namespace greenseg
