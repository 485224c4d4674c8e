// Results in the form in which Python holds them.
#pragma once

#include "bindings/arrays.h"

namespace greenseg {

struct CellMasks {
  Box box;  // The pixels of the label image.
  std::vector<RleMask> masks;
};

// Owns copies of all that Result borrows from the session.
struct PythonResult {
  // `label_box` is the part of the image or slide that `label_array` covers.
  PythonResult(Result core_result, Array<uint32_t> label_array, Box label_box, bool has_ring)
      : result(std::move(core_result)),
        labels(std::move(label_array)),
        foreground(to_array(result.foreground)) {
    if (has_ring)
      cell_masks = std::make_shared<CellMasks>(CellMasks{label_box, std::move(result.cell_masks)});
  }

  Result result;
  Array<uint32_t> labels;
  Array<int8_t> foreground;
  std::shared_ptr<CellMasks> cell_masks;  // Null without a ring.
};

using BoxTuple = std::tuple<int, int, int, int>;  // x, y, width, height

inline Box to_box(const BoxTuple& box) {
  const auto [x, y, width, height] = box;
  return {x, y, width, height};
}

inline BoxTuple to_tuple(Box box) { return {box.x, box.y, box.width, box.height}; }

// Returns the dictionary that docs/cost.md describes.
py::dict make_cost_dict(const Cost& cost, const Energy& energy);

void bind_options(py::module_& module);
void bind_result(py::module_& module);
void bind_tiling(py::module_& module);

}  // namespace greenseg
