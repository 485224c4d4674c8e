#include "session/region_counting.h"

namespace greenseg {

Result make_initial_result(const Model& model, const Options& options) {
  Result result{};
  result.positive = options.positive.resolve_defaults(model.preprocessor->get_modality());
  RegionStatistics empty_statistics;
  if (model.preprocessor->get_stain_matrix()) empty_statistics.tissue_area_px = 0;
  if (options.classes) empty_statistics.class_counts.resize(model.classifier->names.size());
  if (const size_t threshold_count = result.positive.thresholds.size())
    empty_statistics.grade_counts.resize(threshold_count + 1);
  result.statistics.assign(1 + options.annotations->get_region_count(), empty_statistics);
  return result;
}

void assign_regions(const Annotations& annotations, const std::vector<RleMask>& region_masks,
                    Result& result, LabelRasterizer& rasterizer, uint32_t* labels,
                    int label_width) {
  MeasurementTable& table = result.table;
  std::vector<std::vector<int>> rows_by_mask;
  for (size_t i = 0; i < region_masks.size(); ++i)
    rows_by_mask.push_back(
        accumulate_region_statistics(region_masks[i], table, result.statistics[i]));
  if (const std::vector<int>& order = annotations.get_area_order(); !order.empty()) {
    // The smallest region that contains an object is assigned last, and therefore takes precedence.
    std::vector<double> region_indices(table.get_row_count());
    for (auto region = order.rbegin(); region != order.rend(); ++region) {
      for (const int row : rows_by_mask[*region + 1]) region_indices[row] = *region;
    }
    table.add_column({"region"}, [&](size_t row) { return region_indices[row]; });
  }

  const std::vector<int>& included_rows = rows_by_mask[0];
  if (included_rows.size() == table.get_row_count()) return;
  std::vector<bool> is_included(table.get_row_count());
  for (const int row : included_rows) is_included[row] = true;
  if (!result.cell_masks.empty()) {
    for (size_t i = 0; i < included_rows.size(); ++i)
      result.cell_masks[i].swap(result.cell_masks[included_rows[i]]);
    result.cell_masks.resize(included_rows.size());
  }
  table.keep_rows(is_included);
  rasterizer.filter_objects(is_included, labels, label_width);
}

}  // namespace greenseg
