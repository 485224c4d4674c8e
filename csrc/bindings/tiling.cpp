// Binds what a slide needs: the tile planner, the stitcher and the tissue masks.
#include "base/number_formatting.h"
#include "bindings/result.h"
#include "session/slide_stitcher.h"

namespace greenseg {
namespace {

using namespace py::literals;

using TileState = std::tuple<BoxTuple, BoxTuple, BoxTuple>;
using OutlineArrays = std::tuple<Array<uint32_t>, Array<uint32_t>, Array<int32_t>>;

Tile make_tile(const BoxTuple& write_box, const BoxTuple& segment_box, const BoxTuple& read_box) {
  return {to_box(write_box), to_box(segment_box), to_box(read_box)};
}

TileState get_tile_state(const Tile& tile) {
  return {to_tuple(tile.write_box), to_tuple(tile.segment_box), to_tuple(tile.read_box)};
}

Tile restore_tile(const TileState& state) { return std::apply(make_tile, state); }

TilePlanner make_planner(const Model& model, int width, int height, const Options& options) {
  check_options(model, options);
  if (!model.supports_tiling())
    throw std::invalid_argument(
        std::string("this ") + model.preprocessor->get_modality().name +
        " model needs the full image and cannot work in tiles; segment the image in one call");
  if (!options.calibration || options.calibration->pixel_nm == 0)
    throw std::invalid_argument("the options have no calibrated scale, expected that of the slide");
  return {model,
          {0, 0, width, height},
          options.calibration->pixel_nm,
          options.classes,
          options.ring_px};
}

Contours to_outlines(const OutlineArrays& arrays) {
  const auto& [ids, starts, corners] = arrays;
  return {to_vector(ids), to_vector(starts), to_vector(corners)};
}

OutlineArrays to_arrays(const Contours& outlines) {
  return {to_row_array(outlines.ids), to_row_array(outlines.starts),
          to_row_array(outlines.vertices, {2})};
}

py::tuple stitch_tile(SlideStitcher& stitcher, const Tile& tile, const Array<double>& values,
                      const OutlineArrays& outlines,
                      const std::optional<OutlineArrays>& cell_outlines,
                      const Array<int64_t>& tissue_areas_px) {
  const auto column_count = static_cast<py::ssize_t>(stitcher.get_column_count());
  if (values.ndim() != 2 || values.shape(1) != column_count) {
    throw std::invalid_argument("values has the shape " +
                                std::string(py::str(values.attr("shape"))) + ", expected (n, " +
                                std::to_string(column_count) + ")");
  }
  TileObjects objects{to_vector(values), to_outlines(outlines),
                      cell_outlines ? to_outlines(*cell_outlines) : Contours{}};
  const std::vector<int64_t> areas_px = to_vector(tissue_areas_px);
  {
    const py::gil_scoped_release released;
    objects = stitcher.add_tile(tile, std::move(objects), areas_px);
  }
  std::optional<OutlineArrays> stitched_cell_outlines;
  if (cell_outlines) stitched_cell_outlines = to_arrays(objects.cell_outlines);
  return py::make_tuple(to_row_array(objects.values, {column_count}), to_arrays(objects.outlines),
                        stitched_cell_outlines);
}

// Returns the array that compute_mask(image, data) fills without the GIL.
template <class ComputeMask>
Array<bool> make_mask_array(const py::array& pixels, ComputeMask compute_mask) {
  const Image image = as_image(pixels);
  Array<bool> mask({image.height, image.width});
  bool* data = mask.mutable_data();
  {
    const py::gil_scoped_release released;
    compute_mask(image, data);
  }
  return mask;
}

Array<bool> make_content_mask(const Model& model, const py::array& pixels) {
  return make_mask_array(pixels, [&](const Image& image, bool* mask) {
    compute_content_mask(image, model.preprocessor->get_stain_matrix() != nullptr, mask);
  });
}

Array<bool> make_tissue_mask(const Model& model, const py::array& pixels, double pixel_nm) {
  if (!(pixel_nm >= 1))
    throw std::invalid_argument("pixel_nm is " + format_number(pixel_nm) + ", expected at least 1");
  const auto spacing = static_cast<int64_t>(model.scales.working_nm / pixel_nm * kSpacingOne);
  return make_mask_array(pixels, [&](const Image& image, bool* mask) {
    compute_tissue_mask(image, model.preprocessor->get_stain_matrix() != nullptr, spacing, mask);
  });
}

}  // namespace

void bind_tiling(py::module_& module) {
  module.def("compute_content_mask", make_content_mask, "model"_a, "pixels"_a);
  module.def("compute_tissue_mask", make_tissue_mask, "model"_a, "pixels"_a, "pixel_nm"_a);
  py::class_<Tile>(module, "Tile")
      .def(py::init(&make_tile), "write_box"_a, "segment_box"_a, "read_box"_a)
      .def_property_readonly("write_box", [](const Tile& tile) { return to_tuple(tile.write_box); })
      .def_property_readonly("segment_box",
                             [](const Tile& tile) { return to_tuple(tile.segment_box); })
      .def_property_readonly("read_box", [](const Tile& tile) { return to_tuple(tile.read_box); })
      .def("__repr__",
           [](const Tile& tile) { return py::str("Tile{}").format(get_tile_state(tile)); })
      .def(py::pickle(&get_tile_state, &restore_tile));
  py::class_<TilePlanner>(module, "TilePlanner")
      .def(py::init(&make_planner), "model"_a, "width"_a, "height"_a, "options"_a)
      .def_property_readonly("min_margin_px", &TilePlanner::min_margin_px)
      .def(
          "plan_slide_tiles",
          [](const TilePlanner& planner, const BoxTuple& roi, int side_px) {
            return planner.plan_slide_tiles(to_box(roi), side_px);
          },
          "roi"_a, "side_px"_a)
      .def(
          "crop_tile_to_roi",
          [](const TilePlanner& planner, const Tile& tile, const BoxTuple& roi) {
            return planner.crop_tile_to_roi(tile, to_box(roi));
          },
          "tile"_a, "roi"_a)
      .def(
          "crop_tile_to_content",
          [](const TilePlanner& planner, const Tile& tile, const BoxTuple& content) {
            return planner.crop_tile_to_content(tile, to_box(content));
          },
          "tile"_a, "content"_a);
  py::class_<SlideStitcher>(module, "SlideStitcher")
      .def(py::init([](const TilePlanner& planner, const PythonResult& empty_result,
                       const Options& options) {
             return SlideStitcher(planner, empty_result.result, options);
           }),
           "planner"_a, "empty_result"_a, "options"_a)
      .def("add_tile", stitch_tile, "tile"_a, "values"_a, "outlines"_a, "cell_outlines"_a,
           "tissue_areas_px"_a)
      .def_property_readonly("statistics",
                             [](const SlideStitcher& stitcher) { return stitcher.statistics(); });
}

}  // namespace greenseg
