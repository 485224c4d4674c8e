#include "tiling/tile_planner.h"

#include <cmath>
#include <numeric>

namespace greenseg {
namespace {

// Bytes per working pixel for the preprocessor and the instance decoder, besides the feature maps.
constexpr double kNonMapBytes = 26;
// Bytes per source pixel for the distances and owners of rings.
constexpr double kRingBytes = 6;
// Bytes per working pixel of the full image that are reserved for the stitched objects.
constexpr double kObjectBytes = 2;
// The fraction of the scratch memory that a tile gets however large that reserve is.
constexpr double kMinTileScratchFraction = 0.7;
// The fraction of a slide tile's memory that holds source pixels, at a spacing of 1.
constexpr double kSourceMemoryFraction = 0.2;

struct TileCounts {
  int column_count;
  int row_count;
};

double estimate_scratch_bytes_per_working_pixel(const Model& model) {
  const Graph& graph = model.pixel_graph;
  std::vector<double> slot_bytes(graph.slot_count);
  for (size_t map = graph.input_count; map < graph.map_levels.size(); ++map)
    slot_bytes[graph.map_slots[map]] = 1.0 / (1 << 2 * graph.map_levels[map]);
  return std::accumulate(slot_bytes.begin(), slot_bytes.end(), graph.input_count + kNonMapBytes);
}

// Returns the layout with the shortest seams whose tiles, with their halos, have at most
// `max_tile_pixels`. No tile is narrower than its halo.
TileCounts select_tile_counts(Box roi, int halo_px, double max_tile_pixels) {
  const auto compute_padded_length = [&](int length, int tile_count) {
    return std::ceil(1.0 * length / tile_count) + std::min(tile_count - 1, 2) * halo_px;
  };
  const auto is_within_limit = [&](int column_count, int row_count) {
    return compute_padded_length(roi.width, column_count) *
               compute_padded_length(roi.height, row_count) <=
           max_tile_pixels;
  };
  const auto compute_seam_length = [&](TileCounts counts) {
    return int64_t{counts.column_count} * roi.height + int64_t{counts.row_count} * roi.width;
  };
  const int max_column_count = std::max(roi.width / halo_px, 1);
  const int max_row_count = std::max(roi.height / halo_px, 1);
  TileCounts best{max_column_count, max_row_count};
  int row_count = max_row_count;
  for (int column_count = 1; column_count <= max_column_count; ++column_count) {
    while (row_count > 1 && is_within_limit(column_count, row_count - 1)) --row_count;
    if (is_within_limit(column_count, row_count) &&
        compute_seam_length({column_count, row_count}) < compute_seam_length(best)) {
      best = {column_count, row_count};
    }
  }
  return best;
}

// Returns the part of `image_axis` over source pixels [begin, begin + size), extended to start at a
// multiple of `alignment`.
GridAxis crop_axis(const GridAxis& image_axis, int begin, int size, int alignment) {
  GridAxis axis = image_axis;
  crop_axis(axis, begin - image_axis.origin, size);
  const int padding = static_cast<int>(axis.first_index % alignment);
  return {axis.spacing, axis.first_index - padding, axis.count + padding, image_axis.origin};
}

}  // namespace

TilePlanner::TilePlanner(const Model& model, Box bounds, double pixel_nm, bool with_classes,
                         double ring_px)
    : bounds_(bounds) {
  const Grid grid = model.make_grid({nullptr, bounds.width, bounds.height, 0}, pixel_nm);
  spacing_ = static_cast<double>(grid.x.spacing) / kSpacingOne;
  min_margin_px_ = model.compute_margin_px(pixel_nm, with_classes, ring_px);
  full_margin_px_ = min_margin_px_ + model.compute_margin_px(pixel_nm, false, 0);
  context_px_ =
      static_cast<int>(std::ceil((model.compute_receptive_field_radius() + 2) * spacing_)) + 2;
  scratch_bytes_per_pixel_ =
      estimate_scratch_bytes_per_working_pixel(model) / (spacing_ * spacing_);
  if (ring_px > 0) scratch_bytes_per_pixel_ += kRingBytes;
  working_pixel_count_ = static_cast<double>(grid.size());
}

Tile TilePlanner::make_tile(Box write_box, int margin_px, Box segment_limit) const {
  const Box segment_box = intersect_boxes(write_box.expand(margin_px), segment_limit);
  return {write_box, segment_box, intersect_boxes(segment_box.expand(context_px_), bounds_)};
}

// Outside the segment box only the input maps and the coarse maps are stored, so a third of the
// context counts toward the memory.
int TilePlanner::compute_halo_px(int margin_px) const { return margin_px + context_px_ / 3; }

std::vector<Tile> TilePlanner::split_roi(Box roi, int margin_px, double max_tile_pixels) const {
  const auto [column_count, row_count] =
      select_tile_counts(roi, compute_halo_px(margin_px), max_tile_pixels);
  const auto compute_offset = [](int length, int64_t index, int tile_count) {
    return static_cast<int>(length * index / tile_count);
  };
  std::vector<Tile> tiles;
  for (int row = 0; row < row_count; ++row) {
    const int top = compute_offset(roi.height, row, row_count);
    const int bottom = compute_offset(roi.height, row + 1, row_count);
    for (int column = 0; column < column_count; ++column) {
      const int left = compute_offset(roi.width, column, column_count);
      const int right = compute_offset(roi.width, column + 1, column_count);
      const Box write_box{roi.x + left, roi.y + top, right - left, bottom - top};
      tiles.push_back(make_tile(write_box, margin_px, bounds_));
    }
  }
  return tiles;
}

std::vector<Tile> TilePlanner::plan_image_tiles(Box roi, double scratch_bytes) const {
  if (roi.empty()) return {};
  const double max_bytes = std::max(scratch_bytes - kObjectBytes * working_pixel_count_,
                                    kMinTileScratchFraction * scratch_bytes);
  const Tile single_tile = make_tile(roi, full_margin_px_, bounds_);
  const Box segment_box = single_tile.segment_box;
  if (scratch_bytes_per_pixel_ * segment_box.width * segment_box.height <= max_bytes)
    return {single_tile};
  // With several tiles, each also has a label buffer.
  return split_roi(roi, full_margin_px_, max_bytes / (scratch_bytes_per_pixel_ + sizeof(uint32_t)));
}

std::vector<Tile> TilePlanner::plan_slide_tiles(Box roi, int side_px) const {
  if (roi.empty()) return {};
  const double source_side_px = std::round(
      side_px * spacing_ / std::sqrt(1 + kSourceMemoryFraction * (spacing_ * spacing_ - 1)));
  const double padded_side_px = source_side_px + 2 * compute_halo_px(min_margin_px_);
  return split_roi(roi, min_margin_px_, padded_side_px * padded_side_px);
}

Tile TilePlanner::crop_tile_to_roi(const Tile& tile, Box roi) const {
  return make_tile(intersect_boxes(tile.write_box, roi), full_margin_px_, tile.segment_box);
}

Tile TilePlanner::crop_tile_to_content(const Tile& tile, Box content) const {
  Tile cropped = make_tile(content, min_margin_px_, tile.segment_box);
  cropped.write_box = intersect_boxes(tile.write_box, cropped.segment_box);
  return cropped;
}

Grid crop_grid(const Model& model, const Grid& image_grid, Box read_box) {
  if (model.get_scale_basis() == ScaleBasis::kFrame) return image_grid;
  return {crop_axis(image_grid.x, read_box.x, read_box.width, model.get_alignment()),
          crop_axis(image_grid.y, read_box.y, read_box.height, model.get_alignment())};
}

}  // namespace greenseg
