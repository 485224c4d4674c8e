#include "session/slide_stitcher.h"

#include "base/number_formatting.h"

namespace greenseg {
namespace {

void check_outlines(const Contours& outlines, size_t row_count, Box segment_box) {
  const auto& [ids, starts, corners] = outlines;
  bool is_valid = starts.size() == ids.size() + 1 && 2 * size_t{starts.back()} == corners.size();
  for (size_t i = 0; is_valid && i < ids.size(); ++i)
    is_valid = ids[i] >= 1 && ids[i] <= row_count && starts[i] < starts[i + 1];
  for (size_t i = 0; is_valid && i < corners.size(); i += 2) {
    is_valid = corners[i] >= segment_box.x && corners[i] <= segment_box.x + segment_box.width &&
               corners[i + 1] >= segment_box.y &&
               corners[i + 1] <= segment_box.y + segment_box.height;
  }
  if (is_valid) return;
  throw std::invalid_argument("the tile's outlines are invalid, expected ids from 1 to " +
                              std::to_string(row_count) + " and corners inside its segment box");
}

// Checks the values of a column that accumulate_region_statistics uses as an index.
void check_category_column(const MeasurementTable& table, const std::string& quantity,
                           size_t category_count) {
  const int column_index = table.find_column(quantity);
  for (size_t row = 0; column_index >= 0 && row < table.get_row_count(); ++row) {
    const double value = table.get_row(row)[column_index];
    if (value >= 0 && value < static_cast<double>(category_count)) continue;
    throw std::invalid_argument("the tile's column " + quantity + " has the value " +
                                format_number(value) + ", expected 0 to " +
                                std::to_string(category_count - 1));
  }
}

}  // namespace

TileObjects SlideStitcher::add_tile(const Tile& tile, TileObjects objects,
                                    const std::vector<int64_t>& tissue_areas_px) {
  MeasurementTable table{columns_, std::move(objects.values)};
  check_outlines(objects.outlines, table.get_row_count(), tile.segment_box);
  check_outlines(objects.cell_outlines, table.get_row_count(), tile.segment_box);
  check_category_column(table, "class", statistics_[0].class_counts.size());
  check_category_column(table, "positive", statistics_[0].grade_counts.size());
  if (!tissue_areas_px.empty() && tissue_areas_px.size() != statistics_.size()) {
    throw std::invalid_argument("the tile has " + std::to_string(tissue_areas_px.size()) +
                                " tissue areas, expected " + std::to_string(statistics_.size()));
  }

  stitcher_.begin_tile(tile);
  const std::vector<bool> is_kept = stitcher_.claim_outlines(table, objects.outlines);
  table.keep_rows(is_kept);

  for (size_t i = 0; i < tissue_areas_px.size(); ++i)
    statistics_[i].tissue_area_px = statistics_[i].tissue_area_px.value_or(0) + tissue_areas_px[i];
  if (table.get_row_count() > 0) {
    const std::vector<RleMask> region_masks = annotations_->rasterize_regions(tile.write_box);
    for (size_t i = 0; i < region_masks.size(); ++i)
      accumulate_region_statistics(region_masks[i], table, statistics_.at(i));
  }
  return {std::move(table.values), filter_outlines(objects.outlines, is_kept),
          filter_outlines(objects.cell_outlines, is_kept)};
}

}  // namespace greenseg
