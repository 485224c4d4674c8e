#include "measure/linking3d/linker.h"

#include <tuple>

namespace greenseg {
namespace {

constexpr int kNone = -1;
constexpr int kMaxChainSteps = 12;
constexpr int kMaxExtrapolatedPlanes = 4;

// Runs `graph` on `count` entries in batches, and returns one row of outputs per entry. Appends the
// features to `recorded_features` unless it is null.
template <class WriteFeatures>
std::vector<int8_t> predict_in_batches(const Graph& graph, size_t count,
                                       std::vector<int8_t>* recorded_features, Worker& worker,
                                       WriteFeatures write_features) {
  std::vector<int8_t> predictions;
  FeatureTable table;
  for (size_t begin = 0; begin < count; begin += kBlockWidth) {
    const int batch_size = static_cast<int>(std::min<size_t>(count - begin, kBlockWidth));
    table.resize(graph.input_count, batch_size);
    for (int i = 0; i < batch_size; ++i) {
      FeatureWriter writer(table.get_feature(0) + i, table.get_feature(1) - table.get_feature(0));
      write_features(begin + i, writer);
      for (int feature = 0; recorded_features && feature < graph.input_count; ++feature)
        recorded_features->push_back(table.get_feature(feature)[i]);
    }
    worker.profiler.add_ops(OpCount{4, 2} * (uint64_t(batch_size) * graph.input_count));
    const std::vector<FeatureMap>& heads = table.predict(graph, worker, Stage::kLinking);
    for (int i = 0; i < batch_size; ++i) {
      for (const FeatureMap& head : heads) predictions.push_back(head.data[i]);
    }
  }
  return predictions;
}

// Each section's linked section in either z direction.
struct Chains {
  explicit Chains(size_t count)
      : next{std::vector<int>(count, kNone), std::vector<int>(count, kNone)} {}

  // Matches sections one to one, greedily by descending score, using the overlaps whose score is
  // positive.
  void link_greedily(const std::vector<Overlap>& overlaps, const std::vector<int>& match_scores) {
    std::vector<int> order(overlaps.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](int a, int b) { return match_scores[a] > match_scores[b]; });
    for (const int overlap_index : order) {
      const auto [first, second, overlap_area] = overlaps[overlap_index];
      if (match_scores[overlap_index] <= 0 || next[1][first] != kNone || next[0][second] != kNone)
        continue;
      next[1][first] = second;
      next[0][second] = first;
    }
  }

  std::vector<int> next[2];  // Index 0 points to the earlier plane and index 1 to the later.
};

int compute_iou_feature(const Section& a, const Section& b, int overlap_area) {
  return static_cast<int>(int64_t{127} * overlap_area / (a.area + b.area - overlap_area));
}

int compute_shift_feature(const Section& a, const Section& b) {
  const double dy = a.y - b.y;
  const double dx = a.x - b.x;
  return static_cast<int>(
      std::min(200 * std::sqrt((dy * dy + dx * dx) / std::max(a.area, b.area)), 127.0));
}

template <class T>
T compute_upper_median(std::vector<T> values) {
  std::nth_element(values.begin(), values.begin() + values.size() / 2, values.end());
  return values[values.size() / 2];
}

using SectionRow = std::array<int8_t, kSectionFeatureCount>;

// Returns each section's intrinsic features, followed by features of the chain that results from
// matching by overlap alone.
std::vector<SectionRow> compute_section_features(const SectionStack& sections,
                                                 float median_contrast) {
  const auto& all_sections = sections.sections;
  std::vector<int> match_scores;
  for (const auto& [first, second, overlap_area] : sections.overlaps)
    match_scores.push_back(
        compute_iou_feature(all_sections[first], all_sections[second], overlap_area) /
        (all_sections[second].z - all_sections[first].z));
  Chains chains(all_sections.size());
  chains.link_greedily(sections.overlaps, match_scores);
  std::vector<SectionRow> rows(all_sections.size());
  for (size_t i = 0; i < all_sections.size(); ++i) {
    const Section& section = all_sections[i];
    std::copy(section.features.begin(), section.features.end(), rows[i].begin());
    FeatureWriter writer(rows[i].data() + kIntrinsicFeatureCount);
    int chain_length = 1;
    int chain_max_area = section.area;
    for (const std::vector<int>& next : chains.next) {
      int steps = 0;
      int max_area = section.area;
      int steps_to_peak = 0;
      float peak_contrast = section.contrast;
      for (int current = next[i]; current != kNone && steps < kMaxChainSteps;
           current = next[current]) {
        ++steps;
        max_area = std::max(max_area, all_sections[current].area);
        if (all_sections[current].contrast > peak_contrast) {
          peak_contrast = all_sections[current].contrast;
          steps_to_peak = steps;
        }
      }
      writer << 8 * steps << 2 * compute_log_ratio(section.area, max_area)
             << 2 * compute_log_ratio(section.contrast, peak_contrast) << 8 * steps_to_peak;
      if (next[i] == kNone) {
        writer << 127 << -128 << 127;
      } else {
        const Section& neighbor = all_sections[next[i]];
        writer << 16 * std::abs(neighbor.z - section.z)
               << 3 * compute_log_ratio(neighbor.area, section.area)
               << compute_shift_feature(section, neighbor);
      }
      chain_length += steps;
      chain_max_area = std::max(chain_max_area, max_area);
    }
    writer << 4 * chain_length
           << compute_log_ratio(chain_max_area, sections.diameter_px() * sections.diameter_px())
           << compute_log_ratio(section.contrast, median_contrast)
           << 2 * compute_log_ratio(section.area, chain_max_area);
  }
  return rows;
}

struct Proposal {
  std::vector<Slice> slices;  // Detected slices precede interpolated and extrapolated ones.
  size_t detected_count;
  double volume;
};

class ProposalGenerator {
 public:
  ProposalGenerator(const SectionStack& sections, const std::vector<int8_t>& heads)
      : sections_(sections), heads_(heads) {}

  // Selects the subsequence of `chain` with the highest total membership score, fills its gaps, and
  // extrapolates tapered ends.
  std::optional<Proposal> make_proposal(const std::vector<int>& chain) const {
    int best_sum = 0;
    int sum = 0;
    size_t first = 0;
    size_t end = 0;
    for (size_t index = 0, start = 0; index < chain.size(); ++index) {
      if ((sum += get_head_output(chain[index], kMembership)) <= 0) {
        sum = 0;
        start = index + 1;
      }
      if (sum > best_sum) {
        best_sum = sum;
        first = start;
        end = index + 1;
      }
    }
    if (best_sum == 0) return {};
    std::vector<Slice> slices;
    for (size_t index = first; index < end; ++index) {
      const int log_scale = std::clamp<int>(get_head_output(chain[index], kLogScale), -64, 40);
      slices.push_back({sections_.sections[chain[index]].z, chain[index],
                        compute_octave_ratio(log_scale / 2), 0});
    }
    const size_t detected_count = slices.size();
    for (size_t index = 1; index < detected_count; ++index) {
      for (int z = slices[index - 1].z + 1; z < slices[index].z; ++z) {
        slices.push_back(
            slices[2 * z <= slices[index - 1].z + slices[index].z ? index - 1 : index]);
        slices.back().z = z;
      }
    }
    for (const auto& [end_slice, extent_head, step] :
         {std::tuple{slices[0], kEarlierExtent, -1},
          {slices[detected_count - 1], kLaterExtent, 1}}) {
      const int extrapolated_count = std::min(
          (get_head_output(end_slice.section, extent_head) + 8) / 16, kMaxExtrapolatedPlanes);
      for (int i = 1, z = end_slice.z + step;
           i <= extrapolated_count && z >= 0 && z < sections_.plane_count(); ++i, z += step)
        slices.push_back({z, end_slice.section,
                          end_slice.scale * std::sqrt(1 - i / (extrapolated_count + 1.0)), 0});
    }
    double volume = 0;
    for (const Slice& slice : slices)
      volume += sections_.sections[slice.section].area * slice.scale * slice.scale;
    return Proposal{std::move(slices), detected_count, volume};
  }

  void write_object_features(const Proposal& proposal, double median_volume,
                             size_t median_plane_count, float median_contrast,
                             FeatureWriter& writer) const {
    int membership_sum = 0;
    int max_membership = -128;
    int confidence_sum = 0;
    int max_confidence = -128;
    int max_area = 1;
    int max_contrast_to_noise = -128;
    float max_contrast = 0;
    for (size_t index = 0; index < proposal.detected_count; ++index) {
      const Section& section = sections_.sections[proposal.slices[index].section];
      const int score = get_head_output(proposal.slices[index].section, kMembership);
      membership_sum += score;
      max_membership = std::max(max_membership, score);
      max_area = std::max(max_area, section.area);
      confidence_sum += section.features[kConfidenceFeature];
      max_confidence = std::max<int>(max_confidence, section.features[kConfidenceFeature]);
      max_contrast = std::max(max_contrast, section.contrast);
      max_contrast_to_noise =
          std::max<int>(max_contrast_to_noise, section.features[kContrastToNoiseFeature]);
    }
    const int detected_count = static_cast<int>(proposal.detected_count);
    const int first_section = proposal.slices[0].section;
    const int last_section = proposal.slices[proposal.detected_count - 1].section;
    const int earlier_extent = get_head_output(first_section, kEarlierExtent);
    const int later_extent = get_head_output(last_section, kLaterExtent);
    writer << 4 * detected_count << compute_log_ratio(detected_count, proposal.slices.size()) * 4
           << 2 * compute_log_ratio(proposal.slices.size(), median_plane_count)
           << compute_log_ratio(proposal.volume, median_volume)
           << compute_log_ratio(max_area, sections_.diameter_px() * sections_.diameter_px())
           << membership_sum / detected_count << max_membership << confidence_sum / detected_count
           << max_confidence << compute_log_ratio(max_contrast, median_contrast)
           << max_contrast_to_noise << std::min(earlier_extent, later_extent)
           << std::max(earlier_extent, later_extent)
           << 8 * std::min({sections_.sections[first_section].z,
                            sections_.plane_count() - 1 - sections_.sections[last_section].z, 9});
  }

 private:
  int get_head_output(int section, SectionHead head) const {
    return heads_[size_t(section) * kSectionHeadCount + head];
  }

  const SectionStack& sections_;
  const std::vector<int8_t>& heads_;
};

}  // namespace

LinkerModel::LinkerModel(ParamDict& params)
    : section_graph(read_table_graph(params.get_section("sections"), kSectionFeatureCount,
                                     kSectionHeadCount, "section")),
      link_graph(read_table_graph(params.get_section("links"), kLinkFeatureCount, 1, "link")),
      object_graph(
          read_table_graph(params.get_section("solids"), kObject3dFeatureCount, 1, "solid")) {}

LinkResult link_sections(const SectionStack& sections, const LinkerModel& linker_model,
                         bool for_training, Worker& worker) {
  LinkResult link_result;
  const auto& all_sections = sections.sections;
  if (all_sections.empty()) return link_result;
  worker.profiler.enter_stage(Stage::kLinking);
  const auto get_feature_recorder = [&](std::vector<int8_t>& features) {
    return for_training ? &features : nullptr;
  };
  std::vector<float> contrasts;
  for (const Section& section : all_sections) contrasts.push_back(section.contrast);
  const float median_contrast = compute_upper_median(contrasts);
  const std::vector<SectionRow> rows = compute_section_features(sections, median_contrast);
  const auto write_section_features = [&](size_t section, FeatureWriter& writer) {
    for (const int8_t value : rows[section]) writer << value;
  };
  const std::vector<int8_t> heads = predict_in_batches(
      linker_model.section_graph, all_sections.size(),
      get_feature_recorder(link_result.section_features), worker, write_section_features);

  const std::vector<Overlap>& overlaps = sections.overlaps;
  const std::vector<int8_t> link_scores = predict_in_batches(
      linker_model.link_graph, overlaps.size(), get_feature_recorder(link_result.link_features),
      worker, [&](size_t index, FeatureWriter& writer) {
        const auto [first, second, overlap_area] = overlaps[index];
        const Section& a = all_sections[first];
        const Section& b = all_sections[second];
        write_section_features(first, writer);
        write_section_features(second, writer);
        writer << 16 * (b.z - a.z) << compute_iou_feature(a, b, overlap_area)
               << static_cast<int>(int64_t{127} * overlap_area / std::min(a.area, b.area))
               << compute_shift_feature(a, b) << 3 * std::abs(compute_log_ratio(a.area, b.area))
               << 4 * std::abs(compute_log_ratio(a.contrast, b.contrast))
               << std::min(a.features[kConfidenceFeature], b.features[kConfidenceFeature]);
      });
  // A link that skips a plane ranks below every shorter link.
  std::vector<int> match_scores;
  for (size_t index = 0; index < overlaps.size(); ++index) {
    const int z_distance =
        all_sections[overlaps[index].second].z - all_sections[overlaps[index].first].z;
    match_scores.push_back(
        link_scores[index] > 0 ? link_scores[index] + 128 * (kMaxLinkDistance - z_distance) : 0);
  }
  Chains chains(all_sections.size());
  chains.link_greedily(overlaps, match_scores);

  const ProposalGenerator generator(sections, heads);
  std::vector<Proposal> proposals;
  std::vector<double> volumes;
  std::vector<size_t> lengths;
  for (size_t start = 0; start < all_sections.size(); ++start) {
    if (chains.next[0][start] != kNone) continue;
    std::vector<int> chain;
    for (int index = static_cast<int>(start); index != kNone; index = chains.next[1][index])
      chain.push_back(index);
    if (auto proposal = generator.make_proposal(chain)) {
      // Each proposal is weighted by its section count, so that fragments do not determine the
      // median.
      volumes.insert(volumes.end(), proposal->detected_count, proposal->volume);
      lengths.insert(lengths.end(), proposal->detected_count, proposal->slices.size());
      proposals.push_back(std::move(*proposal));
    }
  }
  if (proposals.empty()) return link_result;
  const double median_volume = compute_upper_median(volumes);
  const size_t median_plane_count = compute_upper_median(lengths);
  const std::vector<int8_t> object_scores = predict_in_batches(
      linker_model.object_graph, proposals.size(),
      get_feature_recorder(link_result.object_features), worker,
      [&](size_t index, FeatureWriter& writer) {
        generator.write_object_features(proposals[index], median_volume, median_plane_count,
                                        median_contrast, writer);
      });
  for (size_t index = 0; index < proposals.size(); ++index) {
    if (object_scores[index] <= 0 && !for_training) continue;
    for (Slice slice : proposals[index].slices) {
      slice.object_index = static_cast<int>(link_result.confidences.size());
      link_result.slices.push_back(slice);
    }
    link_result.confidences.push_back(compute_sigmoid(object_scores[index] / double{kLogitScale}));
  }
  std::stable_sort(link_result.slices.begin(), link_result.slices.end(),
                   [&](const Slice& a, const Slice& b) {
                     const auto make_sort_key = [&](const Slice& slice) {
                       return std::tuple{slice.z, std::abs(slice.z - all_sections[slice.section].z),
                                         slice.scale};
                     };
                     return make_sort_key(a) < make_sort_key(b);
                   });
  return link_result;
}

RleMask rasterize_slice(const Slice& slice, const Section& section, uint32_t id, uint32_t* labels,
                        int width, int height) {
  const auto scale_coordinate = [&](double coordinate, double center, int size) {
    return static_cast<int>(
        std::clamp<double>(std::ceil(center + (coordinate - center) * slice.scale - 0.5), 0, size));
  };
  RleMask written_runs;
  const Box& box = section.box;
  for (const Section::ShortRun& run : section.runs) {
    const int begin = scale_coordinate(box.x + run.begin, section.x, width);
    const int end = scale_coordinate(box.x + run.end, section.x, width);
    for (int y = scale_coordinate(box.y + run.y, section.y, height),
             end_y = scale_coordinate(box.y + run.y + 1, section.y, height);
         y < end_y; ++y) {
      uint32_t* row = labels + ptrdiff_t{y} * width;
      for (int x = begin; x < end; ++x) {
        const int start = x;
        while (x < end && row[x] == 0) row[x++] = id;
        if (x > start) written_runs.push_back({y, start, x});
      }
    }
  }
  return written_runs;
}

}  // namespace greenseg
