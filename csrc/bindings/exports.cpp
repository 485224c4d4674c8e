// Binds the tracing, drawing and filling of contours, and the formatting of rows as text.
#include "base/number_formatting.h"
#include "bindings/arrays.h"
#include "bindings/row_formatting.h"

namespace greenseg {
namespace {

using namespace py::literals;

constexpr double kMaxCoordinate = 1e9;

void check_contours(const Array<uint32_t>& ids, const Array<uint32_t>& starts,
                    py::ssize_t coordinate_count) {
  if (starts.size() != ids.size() + 1) {
    throw std::invalid_argument("starts has " + std::to_string(starts.size()) +
                                " entries, expected " + std::to_string(ids.size() + 1) +
                                " (one more than ids)");
  }
  const uint32_t* begin = starts.data();
  const uint32_t* end = begin + starts.size();
  if (const uint32_t* unsorted = std::is_sorted_until(begin, end); unsorted != end) {
    throw std::invalid_argument("starts[" + std::to_string(unsorted - begin) + "] is " +
                                std::to_string(*unsorted) + ", expected at least " +
                                std::to_string(unsorted[-1]));
  }
  const py::ssize_t expected_count = py::ssize_t{2} * end[-1];
  if (coordinate_count != expected_count) {
    throw std::invalid_argument("the vertices have " + std::to_string(coordinate_count) +
                                " coordinates, expected " + std::to_string(expected_count) +
                                " (twice the last entry of starts)");
  }
}

void check_labels(const Array<uint32_t>& labels) {
  if (labels.ndim() != 2 || labels.size() > kMaxPixels) {
    throw std::invalid_argument("labels has the shape " + format_shape(labels) +
                                ", expected (height, width) with at most " +
                                std::to_string(kMaxPixels) + " pixels");
  }
}

// Returns the ids, starts and vertices of Contours.
py::tuple trace_label_contours(const Array<uint32_t>& labels) {
  check_labels(labels);
  const Contours contours = [&] {
    const py::gil_scoped_release released;
    return trace_contours(labels.data(), static_cast<int>(labels.shape(1)),
                          static_cast<int>(labels.shape(0)));
  }();
  return py::make_tuple(to_row_array(contours.ids), to_row_array(contours.starts),
                        to_row_array(contours.vertices, {2}));
}

void draw_label_edges(Array<uint8_t> rgb, const Array<uint32_t>& labels,
                      const Array<uint8_t>& colors) {
  if (colors.size() < 3) {
    throw std::invalid_argument("colors has " + std::to_string(colors.size()) +
                                " values, expected at least 3 (one RGB color)");
  }
  check_labels(labels);
  if (rgb.size() != 3 * labels.size()) {
    throw std::invalid_argument("rgb has the shape " + format_shape(rgb) +
                                ", expected 3 channels of the labels' shape " +
                                format_shape(labels));
  }
  uint8_t* rgb_data = rgb.mutable_data();
  const py::gil_scoped_release released;
  draw_edges(labels.data(), static_cast<int>(labels.shape(1)), static_cast<int>(labels.shape(0)),
             colors.data(), static_cast<uint32_t>(colors.size() / 3), rgb_data);
}

void fill_label_contours(Array<uint32_t> labels, const Array<uint32_t>& ids,
                         const Array<uint32_t>& starts, const Array<double>& vertices) {
  check_contours(ids, starts, vertices.size());
  check_labels(labels);
  const double* end = vertices.data() + vertices.size();
  const double* invalid = std::find_if_not(
      vertices.data(), end, [](double value) { return std::abs(value) < kMaxCoordinate; });
  if (invalid != end) {
    throw std::invalid_argument("an outline has the coordinate " + format_number(*invalid) +
                                ", expected a magnitude below " + format_number(kMaxCoordinate));
  }
  uint32_t* label_data = labels.mutable_data();
  const py::gil_scoped_release released;
  fill_contours(ids.data(), starts.data(), ids.size(), vertices.data(), label_data,
                static_cast<int>(labels.shape(1)), static_cast<int>(labels.shape(0)));
}

// A cell's prefix, and either its format or its categories.
using CellTuple = std::pair<std::string, std::variant<int, std::vector<std::string>>>;

py::bytes format_array_rows(
    const std::vector<CellTuple>& cell_tuples, const std::string& row_suffix,
    const Array<double>& values,
    const std::vector<std::tuple<Array<uint32_t>, Array<uint32_t>, Array<int32_t>>>& outline_arrays,
    bool skip_nan) {
  std::vector<CellSpec> cells;
  py::ssize_t numeric_cell_count = 0;
  for (const auto& [prefix, format_or_categories] : cell_tuples) {
    const auto* categories = std::get_if<1>(&format_or_categories);
    const int format = categories ? 0 : std::get<0>(format_or_categories);
    if (format < kOutlineFormat || format > kMaxDecimalCount) {
      throw std::invalid_argument("cell " + std::to_string(cells.size()) + " has the format " +
                                  std::to_string(format) + ", expected " +
                                  std::to_string(kOutlineFormat) + " to " +
                                  std::to_string(kMaxDecimalCount));
    }
    cells.push_back({prefix, format, categories ? *categories : std::vector<std::string>{}});
    if (format != kOutlineFormat) ++numeric_cell_count;
  }
  if (values.ndim() != 2 || values.shape(1) != numeric_cell_count) {
    throw std::invalid_argument("values has the shape " + format_shape(values) + ", expected (n, " +
                                std::to_string(numeric_cell_count) +
                                "), with one column per numeric cell");
  }
  std::vector<Contours> outlines;
  for (const auto& [ids, starts, vertices] : outline_arrays) {
    check_contours(ids, starts, vertices.size());
    outlines.push_back({to_vector(ids), to_vector(starts), to_vector(vertices)});
  }
  return [&] {
    const py::gil_scoped_release released;
    return format_rows(cells, row_suffix, values.data(), values.shape(0), outlines, skip_nan);
  }();
}

}  // namespace

void bind_exports(py::module_& module) {
  module.attr("SIGNIFICANT_DIGITS_FORMAT") = kSignificantDigitsFormat;
  module.attr("OUTLINE_FORMAT") = kOutlineFormat;
  module.def("trace_contours", trace_label_contours);
  module.def("fill_contours", fill_label_contours, py::arg().noconvert(), "ids"_a, "starts"_a,
             "vertices"_a);
  module.def("draw_edges", draw_label_edges, py::arg().noconvert(), "labels"_a, "colors"_a);
  module.def("format_rows", format_array_rows, "cells"_a, "row_suffix"_a, "values"_a,
             "outlines"_a = py::tuple(), "skip_nan"_a = false);
}

}  // namespace greenseg
