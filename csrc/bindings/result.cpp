// Binds the results of segmentation.
#include "bindings/result.h"

#include "warning_text.h"

namespace greenseg {
namespace {

using namespace py::literals;

py::dict make_op_count_dict(const OpCount& op_count) {
  return py::dict("flops"_a = op_count.flops, "integer_ops"_a = op_count.integer_ops,
                  "bytes"_a = op_count.bytes);
}

using ColumnState = std::tuple<std::string, int, int, bool>;

ColumnState get_column_state(const Column& column) {
  return {column.quantity, static_cast<int>(column.unit), column.channel, column.pixels_only};
}

Column restore_column(const ColumnState& state) {
  const auto& [quantity, unit, channel, pixels_only] = state;
  return {quantity, static_cast<Unit>(unit), channel, pixels_only};
}

void bind_column(py::module_& module) {
  py::enum_<Unit>(module, "Unit")
      .value("NONE", Unit::kNone)
      .value("INTEGER", Unit::kInteger)
      .value("X_PX", Unit::kXPx)
      .value("Y_PX", Unit::kYPx)
      .value("Z_PX", Unit::kZPx)
      .value("LENGTH_PX", Unit::kLengthPx)
      .value("AREA_PX", Unit::kAreaPx)
      .value("VOLUME_PX", Unit::kVolumePx);
  py::class_<Column>(module, "Column")
      .def_property_readonly("name", &Column::get_name)
      .def_readonly("quantity", &Column::quantity)
      .def_readonly("unit", &Column::unit)
      .def_property_readonly("channel",
                             [](const Column& column) {
                               return column.channel < 0 ? std::nullopt
                                                         : std::optional(column.channel);
                             })
      .def_readonly("pixels_only", &Column::pixels_only)
      .def(
          "__eq__",
          [](const Column& a, const Column& b) {
            return get_column_state(a) == get_column_state(b);
          },
          py::is_operator())
      .def("__hash__",
           [](const Column& column) { return py::hash(py::cast(get_column_state(column))); })
      .def("__repr__", [](const Column& column) { return "Column(" + column.get_name() + ")"; })
      .def(py::pickle(&get_column_state, &restore_column));
}

// Each row of the array is a run: mask index, y, begin, end.
using CellMasksState = std::tuple<BoxTuple, size_t, Array<int32_t>>;

CellMasksState get_cell_masks_state(const CellMasks& cells) {
  std::vector<int32_t> runs;
  for (size_t index = 0; index < cells.masks.size(); ++index) {
    for (const Run& run : cells.masks[index])
      runs.insert(runs.end(), {static_cast<int32_t>(index), run.y, run.begin, run.end});
  }
  return {to_tuple(cells.box), cells.masks.size(), to_row_array(runs, {4})};
}

CellMasks restore_cell_masks(const CellMasksState& state) {
  const auto& [box, mask_count, runs] = state;
  CellMasks cells{to_box(box), std::vector<RleMask>(mask_count)};
  for (py::ssize_t i = 0; i + 4 <= runs.size(); i += 4) {
    const int32_t* run = runs.data() + i;
    cells.masks.at(run[0]).push_back({run[1], run[2], run[3]});
  }
  return cells;
}

Array<uint32_t> rasterize_cell_masks(const CellMasks& cells) {
  Array<uint32_t> labels({cells.box.height, cells.box.width});
  rasterize_masks(cells.masks, cells.box, labels.mutable_data());
  return labels;
}

Array<double> get_values(const Result& result) {
  return to_row_array(result.table.values, {static_cast<py::ssize_t>(result.table.columns.size())});
}

Array<int32_t> get_poses(const Result& result) {
  std::vector<int32_t> values;
  for (const Pose& pose : result.appearances.poses)
    values.insert(values.end(), {pose.y, pose.x, pose.axis_cos, pose.axis_sin});
  return to_row_array(values, {4});
}

py::tuple get_foreground_transform(const Result& result) {
  const GridTransform transform(result.grid);
  return py::make_tuple(transform.left, transform.top, transform.step_x, transform.step_y);
}

}  // namespace

py::dict make_cost_dict(const Cost& cost, const Energy& energy) {
  py::dict stages;
  for (int stage = 0; stage < kStageCount; ++stage) {
    py::dict entry = make_op_count_dict(cost.op_counts[stage]);
    entry["seconds"] = cost.seconds[stage];
    stages[get_stage_name(stage)] = entry;
  }
  py::dict total = make_op_count_dict(cost.sum_op_counts());
  total["cpu_seconds"] = cost.cpu_seconds;
  total["energy_j"] = energy.joules;
  total["energy_method"] = energy.method;
  total["carbon_g"] = energy.carbon_g;
  total["equation_8_j"] = energy.equation_8_j;
  total["stages"] = stages;
  return total;
}

void bind_result(py::module_& module) {
  bind_column(module);
  py::class_<GridTransform>(module, "GridTransform")
      .def_readonly("left", &GridTransform::left)
      .def_readonly("top", &GridTransform::top)
      .def_readonly("step_x", &GridTransform::step_x)
      .def_readonly("step_y", &GridTransform::step_y);
  py::class_<CellMasks, std::shared_ptr<CellMasks>>(module, "CellMasks")
      .def("rasterize", rasterize_cell_masks)
      .def(py::pickle(&get_cell_masks_state, &restore_cell_masks));

  py::class_<PythonResult> result_class(module, "Result");
  result_class.def_readonly("labels", &PythonResult::labels)
      .def_readonly("foreground", &PythonResult::foreground)
      .def_readonly("cell_masks", &PythonResult::cell_masks);
  const auto add_property = [&](const char* name, auto getter) {
    result_class.def_property_readonly(
        name, [getter](const PythonResult& self) { return getter(self.result); });
  };
  add_property("columns", [](const Result& result) { return result.table.columns; });
  add_property("values", get_values);
  add_property("foreground_transform", get_foreground_transform);
  add_property("calibration", [](const Result& result) { return result.calibration; });
  add_property("cost",
               [](const Result& result) { return make_cost_dict(result.cost, result.energy); });
  add_property("warnings", [](const Result& result) { return format_warnings(result.quality); });
  add_property("focus", [](const Result& result) { return result.focus.compute_sharpness(); });
  add_property("statistics", [](const Result& result) { return result.statistics; });
  add_property("thresholds", [](const Result& result) { return result.positive.thresholds; });
  add_property("poses", get_poses);
  add_property("appearances", [](const Result& result) {
    return to_row_array(result.appearances.features, {kAppearanceFeatureCount});
  });
}

}  // namespace greenseg
