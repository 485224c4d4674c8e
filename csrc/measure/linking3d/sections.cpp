#include "measure/linking3d/sections.h"

#include <tuple>

#include "engine/feature_table.h"

namespace greenseg {
namespace {

constexpr int kShapeFeatureCount = 5;
constexpr int kProfileOffsets[] = {-8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8};

std::vector<float> compute_block_means(const Image& plane, int channel, int block_size,
                                       int column_count, int row_count) {
  std::vector<float> means(size_t(column_count) * row_count);
  std::vector<float> column_sums(plane.width);
  plane.dispatch_sample_type([&](auto type) {
    for (int row = 0; row < row_count; ++row) {
      const int top = row * block_size;
      const int bottom = std::min(top + block_size, plane.height);
      std::fill(column_sums.begin(), column_sums.end(), 0.0f);
      for (int y = top; y < bottom; ++y) {
        const auto* samples = plane.get_samples<decltype(type)>(y, channel);
        for (int x = 0, pitch = plane.pixel_stride; x < plane.width; ++x)
          column_sums[x] += samples[x * pitch];
      }
      for (int column = 0; column < column_count; ++column) {
        const int left = column * block_size;
        const int right = std::min(left + block_size, plane.width);
        means[size_t(row) * column_count + column] =
            std::accumulate(&column_sums[left], column_sums.data() + right, 0.0f) /
            ((right - left) * (bottom - top));
      }
    }
  });
  return means;
}

}  // namespace

int compute_log_ratio(double a, double b) {
  return compute_log2_x16(static_cast<uint32_t>(std::clamp(a / b, 1.0 / 1024, 1024.0) * 65536)) -
         256;
}

void SectionStack::add_plane(const Image& plane, int channel, const MeasurementTable& table,
                             const std::function<const RleMask&(size_t)>& get_runs,
                             Profiler& profiler) {
  block_size_ = std::max(round_to_int(diameter_px_ / 7), 1);
  column_count_ = static_cast<int>(ceil_div(plane.width, block_size_));
  row_count_ = static_cast<int>(ceil_div(plane.height, block_size_));
  recent_block_means_.push_back(
      compute_block_means(plane, channel, block_size_, column_count_, row_count_));
  if (recent_block_means_.size() > 2 * kProfileRadius + 1) recent_block_means_.pop_front();
  profiler.add_ops(OpCount{0, 10, 2} * plane.size());

  std::vector<LabeledRun> labeled_runs;
  const int confidence_column = table.find_column("confidence");
  const int border_column = table.find_column("touches_border");
  for (size_t i = 0; i < table.get_row_count(); ++i) {
    const double* row = table.get_row(i);
    const Box box = compute_bounds(get_runs(i));
    if (std::max(box.width, box.height) > UINT16_MAX) continue;
    Section section{
        added_plane_count_, static_cast<int>(row[kAreaPx]), box, row[kY], row[kX], 0, {}, {}};
    section.runs.reserve(get_runs(i).size());
    for (const Run& run : get_runs(i)) {
      section.runs.push_back(
          {uint16_t(run.y - box.y), uint16_t(run.begin - box.x), uint16_t(run.end - box.x)});
      labeled_runs.push_back({run, static_cast<int>(sections.size())});
    }
    FeatureWriter(section.features.data())
        << compute_log_ratio(section.area, diameter_px_ * diameter_px_)
        << 2 * compute_log_ratio(row[kMajorAxisPx] + 1, row[kMinorAxisPx] + 1)
        << round_to_int(250 * row[confidence_column] - 125)
        << round_to_int(600 * (row[kSolidity] - 0.8)) << 64 * static_cast<int>(row[border_column]);
    sections.push_back(std::move(section));
  }
  profiler.add_ops(OpCount{60, 100} * labeled_runs.size());
  find_overlaps(std::move(labeled_runs));

  ++added_plane_count_;
  const int ready_plane_count =
      added_plane_count_ == plane_count_ ? plane_count_ : added_plane_count_ - kProfileRadius;
  while (profiled_section_count_ < sections.size() &&
         sections[profiled_section_count_].z < ready_plane_count)
    compute_profile_features(sections[profiled_section_count_++], profiler);
}

void SectionStack::find_overlaps(std::vector<LabeledRun> labeled_runs) {
  const auto make_raster_key = [](const Run& run) { return std::tie(run.y, run.begin); };
  std::sort(labeled_runs.begin(), labeled_runs.end(),
            [&](const LabeledRun& a, const LabeledRun& b) {
              return make_raster_key(a.run) < make_raster_key(b.run);
            });
  const size_t first_section = labeled_runs.empty()
                                   ? 0
                                   : std::min_element(labeled_runs.begin(), labeled_runs.end(),
                                                      [](const LabeledRun& a, const LabeledRun& b) {
                                                        return a.section < b.section;
                                                      })
                                         ->section;
  std::vector<std::vector<Overlap>> section_overlaps(
      labeled_runs.empty() ? 0 : sections.size() - first_section);
  for (const std::vector<LabeledRun>& earlier_runs : recent_runs_) {
    for (auto a = earlier_runs.begin(), b = labeled_runs.cbegin();
         a != earlier_runs.end() && b != labeled_runs.end();) {
      const int overlap_area =
          std::min(a->run.end, b->run.end) - std::max(a->run.begin, b->run.begin);
      if (a->run.y == b->run.y && overlap_area > 0) {
        std::vector<Overlap>& candidates = section_overlaps[b->section - first_section];
        auto existing =
            std::find_if(candidates.begin(), candidates.end(),
                         [&](const Overlap& candidate) { return candidate.first == a->section; });
        if (existing == candidates.end())
          existing = candidates.insert(existing, {a->section, b->section, 0});
        existing->overlap_area += overlap_area;
      }
      if (std::tie(a->run.y, a->run.end) < std::tie(b->run.y, b->run.end)) {
        ++a;
      } else {
        ++b;
      }
    }
  }
  for (const std::vector<Overlap>& candidates : section_overlaps) {
    for (const Overlap& candidate : candidates) {
      if (4 * candidate.overlap_area >
          std::min(sections[candidate.first].area, sections[candidate.second].area))
        overlaps.push_back(candidate);
    }
  }
  recent_runs_.push_back(std::move(labeled_runs));
  if (recent_runs_.size() > kMaxLinkDistance) recent_runs_.pop_front();
}

void SectionStack::compute_profile_features(Section& section, Profiler& profiler) const {
  // The zones are relative to a disk of the section's area: its interior, its edge, the band just
  // outside, and four distant quadrants.
  enum { kInterior, kEdge, kNear, kFar, kZoneCount = kFar + 4 };
  const double radius = std::max(std::sqrt(section.area / 3.14159) / block_size_, 1.0);
  const double y = section.y / block_size_;
  const double x = section.x / block_size_;
  const int step = 1 + static_cast<int>(radius / 5);
  const int sampling_radius = static_cast<int>(1.9 * radius) / step * step;
  std::vector<std::pair<int, int>> samples;  // Each sample is a block index and its zone.
  int counts[kZoneCount] = {};
  for (int row = static_cast<int>(y) - sampling_radius; row <= y + sampling_radius; row += step) {
    for (int column = static_cast<int>(x) - sampling_radius; column <= x + sampling_radius;
         column += step) {
      const double dy = row + 0.5 - y;
      const double dx = column + 0.5 - x;
      const double relative_squared_distance = (dy * dy + dx * dx) / (radius * radius);
      if (row < 0 || row >= row_count_ || column < 0 || column >= column_count_ ||
          relative_squared_distance > 3.4)
        continue;
      const int zone = relative_squared_distance < 0.4 ? kInterior
                       : relative_squared_distance < 1 ? kEdge
                       : relative_squared_distance < 1.9
                           ? kNear
                           : kFar + (dy < 0 ? 2 : 0) + (dx < 0 ? 1 : 0);
      samples.emplace_back(row * column_count_ + column, zone);
      ++counts[zone];
    }
  }
  struct ZoneMeans {
    float interior, edge, near_mean, far_mean, background;
  };
  ZoneMeans profile[std::size(kProfileOffsets)];
  const int oldest_z = added_plane_count_ - static_cast<int>(recent_block_means_.size());
  const auto get_plane_means = [&](int offset) {
    return recent_block_means_[std::clamp(section.z + offset, 0, plane_count_ - 1) - oldest_z]
        .data();
  };
  for (size_t offset_index = 0; offset_index < std::size(kProfileOffsets); ++offset_index) {
    const float* means = get_plane_means(kProfileOffsets[offset_index]);
    float sums[kZoneCount] = {};
    float far_mean = 0;
    for (const auto& [block, zone] : samples) sums[zone] += means[block];
    ZoneMeans& zone_means = profile[offset_index];
    const float center_value = means[size_t(y) * column_count_ + size_t(x)];
    zone_means.interior = counts[kInterior] ? sums[kInterior] / counts[kInterior] : center_value;
    zone_means.edge = counts[kEdge] ? sums[kEdge] / counts[kEdge] : zone_means.interior;
    zone_means.background = zone_means.near_mean =
        counts[kNear] ? sums[kNear] / counts[kNear] : zone_means.edge;
    int quadrant_count = 0;
    for (int zone = kFar; zone < kZoneCount; ++zone) {
      if (counts[zone] == 0) continue;
      ++quadrant_count;
      far_mean += sums[zone] / counts[zone];
      zone_means.background = std::min(zone_means.background, sums[zone] / counts[zone]);
    }
    zone_means.far_mean = quadrant_count ? far_mean / quadrant_count : zone_means.near_mean;
  }
  const ZoneMeans* current = profile + std::size(kProfileOffsets) / 2;
  const auto compute_contrast = [](const ZoneMeans& zone_means) {
    return (zone_means.interior + zone_means.edge) / 2 - zone_means.background;
  };
  // The second difference along z is mostly noise.
  double noise = 0;
  const float* below = get_plane_means(-1);
  const float* middle = get_plane_means(0);
  const float* above = get_plane_means(1);
  for (const auto& [block, zone] : samples)
    noise += std::abs(2 * middle[block] - below[block] - above[block]);
  noise = noise / std::max<size_t>(samples.size(), 1) + 1e-20;
  section.contrast = std::max<float>({compute_contrast(current[-1]), compute_contrast(*current),
                                      compute_contrast(current[1]), float(noise / 8), 1e-20f});

  FeatureWriter writer(section.features.data() + kShapeFeatureCount);
  const auto scale_by_contrast = [&](double value, int gain) {
    return round_to_int(gain * value / section.contrast);
  };
  float peak_contrast = section.contrast;
  for (const ZoneMeans& zone_means : profile) {
    peak_contrast = std::max(peak_contrast, compute_contrast(zone_means));
    writer << scale_by_contrast(zone_means.interior - current->interior, 48)
           << scale_by_contrast((zone_means.interior + zone_means.edge) / 2 - zone_means.far_mean,
                                48)
           << scale_by_contrast(zone_means.edge - zone_means.near_mean, 96);
  }
  writer << scale_by_contrast(current->interior - current->edge, 96)
         << scale_by_contrast(current->near_mean - current->far_mean, 96)
         << scale_by_contrast(current->far_mean - current->background, 96)
         << scale_by_contrast(2 * current->interior - current[-2].interior - current[2].interior,
                              96)
         << scale_by_contrast(2 * current->interior - current[-4].interior - current[4].interior,
                              48)
         << 2 * compute_log_ratio(section.contrast, peak_contrast)
         << compute_log_ratio(section.contrast, noise) << 8 * std::min(section.z, 9)
         << 8 * std::min(plane_count_ - 1 - section.z, 9);
  profiler.add_ops(OpCount{30, 170, 20} * samples.size());
}

}  // namespace greenseg
