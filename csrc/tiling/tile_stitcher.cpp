#include "tiling/tile_stitcher.h"

namespace greenseg {
namespace {

// Appends contours [begin, end) of `source` with the given id, translated by (dx, dy).
void append_contours(const Contours& source, size_t begin, size_t end, uint32_t id, int dx, int dy,
                     Contours& target) {
  for (size_t contour = begin; contour < end; ++contour) {
    for (size_t corner = source.starts[contour]; corner < source.starts[contour + 1]; ++corner) {
      target.vertices.push_back(source.vertices[2 * corner] + dx);
      target.vertices.push_back(source.vertices[2 * corner + 1] + dy);
    }
    target.ids.push_back(id);
    target.starts.push_back(static_cast<uint32_t>(target.vertices.size() / 2));
  }
}

Box compute_contour_bounds(const Contours& outlines, size_t contour) {
  int left = INT32_MAX;
  int top = INT32_MAX;
  int right = 0;
  int bottom = 0;
  for (size_t corner = outlines.starts[contour]; corner < outlines.starts[contour + 1]; ++corner) {
    left = std::min(left, outlines.vertices[2 * corner]);
    right = std::max(right, outlines.vertices[2 * corner]);
    top = std::min(top, outlines.vertices[2 * corner + 1]);
    bottom = std::max(bottom, outlines.vertices[2 * corner + 1]);
  }
  return {left, top, right - left, bottom - top};
}

RleMask rasterize_contours(const Contours& outlines, size_t begin, size_t end, Box bounds) {
  const uint32_t first_corner = outlines.starts[begin];
  std::vector<uint32_t> starts;
  for (size_t contour = begin; contour <= end; ++contour)
    starts.push_back(outlines.starts[contour] - first_corner);
  const std::vector<double> corners(outlines.vertices.begin() + 2 * size_t{first_corner},
                                    outlines.vertices.begin() + 2 * size_t{outlines.starts[end]});
  return rasterize_contours(starts.data(), end - begin, corners.data(), bounds);
}

// Traces only the largest component of `mask`, because an exported object is a single polygon.
void append_mask_outline(const RleMask& mask, uint32_t id, Contours& target) {
  const std::vector<RleMask> components = find_components(mask, 1);
  const RleMask& largest = *std::max_element(
      components.begin(), components.end(),
      [](const RleMask& a, const RleMask& b) { return compute_area(a) < compute_area(b); });
  const Box bounds = compute_bounds(largest);
  std::vector<uint32_t> labels(size_t(bounds.width) * bounds.height);
  rasterize_masks({largest}, bounds, labels.data());
  const Contours traced = trace_contours(labels.data(), bounds.width, bounds.height);
  append_contours(traced, 0, traced.ids.size(), id, bounds.x, bounds.y, target);
}

}  // namespace

void TileStitcher::begin_tile(const Tile& tile) {
  const Box segment_box = tile.segment_box;
  const auto is_above = [&](const SeamPixels& earlier) {
    return earlier.segment_box.y + earlier.segment_box.height <= segment_box.y;
  };
  recent_tiles_.erase(std::remove_if(recent_tiles_.begin(), recent_tiles_.end(), is_above),
                      recent_tiles_.end());
  RleMask nearby_runs;
  for (const SeamPixels& earlier : recent_tiles_) {
    if (intersect_boxes(earlier.segment_box, segment_box).empty()) continue;
    for (const Run& run : earlier.runs) {
      if (!intersect_boxes({run.begin, run.y, run.end - run.begin, 1}, segment_box).empty())
        nearby_runs.push_back(run);
    }
  }
  claimed_ = unite_masks(nearby_runs, {});
  write_box_ = tile.write_box;
  recent_tiles_.push_back({segment_box, {}});
}

bool TileStitcher::is_owned(const double* row) const {
  return !intersect_boxes(write_box_, {static_cast<int>(row[kX]), static_cast<int>(row[kY]), 1, 1})
              .empty();
}

// The segment box of another tile extends at most one margin into the write box.
bool TileStitcher::is_near_seam(Box bounds) const {
  const Box interior = intersect_boxes(bounds, write_box_.expand(-margin_px_));
  return interior.width < bounds.width || interior.height < bounds.height;
}

bool TileStitcher::claim_object(const double* row, RleMask& mask) {
  if (!is_owned(row)) return false;
  if (!is_near_seam(compute_bounds(mask))) return true;
  const auto find_row_start = [&](int y) {
    return std::partition_point(claimed_.begin(), claimed_.end(),
                                [&](const Run& run) { return run.y < y; });
  };
  RleMask unclaimed = subtract_mask(
      mask, RleMask(find_row_start(mask.front().y), find_row_start(mask.back().y + 1)));
  if (2 * compute_area(unclaimed) < compute_area(mask)) return false;
  mask = std::move(unclaimed);
  RleMask& seam_runs = recent_tiles_.back().runs;
  seam_runs.insert(seam_runs.end(), mask.begin(), mask.end());
  return true;
}

std::vector<bool> TileStitcher::claim_outlines(const MeasurementTable& table, Contours& outlines) {
  std::vector<bool> is_kept(table.get_row_count());
  Contours trimmed;
  for (size_t begin = 0, end = 0; begin < outlines.ids.size(); begin = end) {
    const uint32_t id = outlines.ids[begin];
    while (end < outlines.ids.size() && outlines.ids[end] == id) ++end;
    const double* row = table.get_row(id - 1);
    const Box bounds = compute_contour_bounds(outlines, begin);  // The first is the exterior.
    if (is_near_seam(bounds)) {
      RleMask mask = rasterize_contours(outlines, begin, end, bounds);
      const int full_area = compute_area(mask);
      is_kept[id - 1] = full_area > 0 && claim_object(row, mask);
      if (compute_area(mask) < full_area) {
        append_mask_outline(mask, id, trimmed);
        continue;
      }
    } else {
      is_kept[id - 1] = is_owned(row);
    }
    append_contours(outlines, begin, end, id, 0, 0, trimmed);
  }
  outlines = std::move(trimmed);
  return is_kept;
}

Contours filter_outlines(const Contours& outlines, const std::vector<bool>& is_kept) {
  std::vector<uint32_t> new_ids;
  uint32_t kept_count = 0;
  for (const bool flag : is_kept) new_ids.push_back(flag ? ++kept_count : 0);
  Contours filtered;
  for (size_t contour = 0; contour < outlines.ids.size(); ++contour) {
    if (const uint32_t id = new_ids[outlines.ids[contour] - 1])
      append_contours(outlines, contour, contour + 1, id, 0, 0, filtered);
  }
  return filtered;
}

}  // namespace greenseg
