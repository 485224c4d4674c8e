#include "tiling/image_assembler.h"

namespace greenseg {
namespace {

// Returns a pair for each pixel of `target` over source pixels [begin, begin + size): its index,
// and the index of the nearest pixel of `source`.
std::vector<std::pair<int, int>> map_nearest_indices(GridAxis target, const GridAxis& source,
                                                     int begin, int size) {
  const int offset = crop_axis(target, begin - target.origin, size);
  std::vector<std::pair<int, int>> index_pairs;
  for (int i = 0; i < target.count; ++i) {
    const int64_t source_index =
        (2 * (target.first_index + i) + 1) * target.spacing / (2 * source.spacing) -
        source.first_index;
    index_pairs.push_back({offset + i, std::clamp<int64_t>(source_index, 0, source.count - 1)});
  }
  return index_pairs;
}

}  // namespace

ImageAssembler::ImageAssembler(const Image& image, int64_t spacing, int margin_px,
                               FeatureMaps& foreground_storage)
    : image_(image),
      stitcher_(margin_px),
      grid_(make_working_grid(image, std::max(spacing, kSpacingOne), 1)),
      foreground_(*foreground_storage.resize(1, grid_.x.count, grid_.y.count)) {
  std::fill_n(foreground_.data, foreground_.size(), -128);
}

void ImageAssembler::copy_foreground(Box segment_box, const Detections& detections) {
  if (detections.foreground.size() == 0) foreground_ = {};
  if (foreground_.size() == 0) return;
  const auto column_pairs =
      map_nearest_indices(grid_.x, detections.grid.x, segment_box.x, segment_box.width);
  for (const auto& [row, source_row] :
       map_nearest_indices(grid_.y, detections.grid.y, segment_box.y, segment_box.height)) {
    int8_t* target = foreground_.get_row(row);
    const int8_t* source = detections.foreground.get_row(source_row);
    for (const auto& [column, source_column] : column_pairs) target[column] = source[source_column];
  }
}

void ImageAssembler::add_tile(const Tile& tile, Detections& detections,
                              const LabelRasterizer& rasterizer) {
  copy_foreground(tile.segment_box, detections);
  stitcher_.begin_tile(tile);
  const MeasurementTable& table = detections.table;
  for (size_t index = 0; index < table.get_row_count(); ++index) {
    const double* row = table.get_row(index);
    RleMask mask =
        translate_mask(rasterizer.get_mask(index), tile.segment_box.x, tile.segment_box.y);
    if (!stitcher_.claim_object(row, mask)) continue;
    masks_.push_back(std::move(mask));
    values_.insert(values_.end(), row, row + table.columns.size());
    if (!detections.cell_masks.empty())
      cell_masks_.push_back(std::move(detections.cell_masks[index]));
  }
}

void ImageAssembler::write_result(Detections& detections, LabelRasterizer& rasterizer,
                                  uint32_t* labels) {
  std::fill_n(labels, image_.size(), 0);
  const std::vector<int>& order =
      rasterizer.assign_objects(std::move(masks_), labels, image_.width);
  const size_t column_count = detections.table.columns.size();
  std::vector<double>& sorted_values = detections.table.values;
  sorted_values.clear();
  sorted_values.reserve(values_.size());
  detections.cell_masks.clear();
  for (const int index : order) {
    const double* row = &values_[index * column_count];
    sorted_values.insert(sorted_values.end(), row, row + column_count);
    if (!cell_masks_.empty()) detections.cell_masks.push_back(std::move(cell_masks_[index]));
  }
  detections.grid = grid_;
  detections.foreground = foreground_;
}

}  // namespace greenseg
