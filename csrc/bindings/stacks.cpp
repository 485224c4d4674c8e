// Binds the segmentation of z-stacks.
#include "bindings/session.h"
#include "session/stack.h"

namespace greenseg {
namespace {

using namespace py::literals;

std::unique_ptr<Stack> segment_stack(Session& session, const py::function& read_array,
                                     int plane_count, Options options) {
  return run_with_image_reader(session, read_array, [&](const ImageReader& read_plane) {
    return std::make_unique<Stack>(session, read_plane, plane_count, options);
  });
}

Array<uint32_t> rasterize_plane(Stack& stack, const py::array& pixels) {
  const Image plane = as_image(pixels);
  Array<uint32_t> labels({plane.height, plane.width});
  uint32_t* label_data = labels.mutable_data();
  {
    const py::gil_scoped_release released;
    stack.rasterize_plane(plane, label_data);
  }
  return labels;
}

PythonResult get_stack_result(const Stack& stack) { return {stack.get_result(), {}, {}, false}; }

// Returns the features of the sections, of the links and of the 3D objects.
py::tuple relink_stack(Stack& stack, const Model& model) {
  const LinkResult& link_result = stack.relink_planes(model.linker.value());
  return py::make_tuple(to_row_array(link_result.section_features, {kSectionFeatureCount}),
                        to_row_array(link_result.link_features, {kLinkFeatureCount}),
                        to_row_array(link_result.object_features, {kObject3dFeatureCount}));
}

// Returns a row with two section indices for each overlapping pair.
Array<int32_t> get_overlaps(const Stack& stack) {
  std::vector<int32_t> pairs;
  for (const Overlap& pair : stack.get_sections().overlaps)
    pairs.insert(pairs.end(), {pair.first, pair.second});
  return to_row_array(pairs, {2});
}

// Returns a row for each run: section index, z, y, begin, end.
Array<int32_t> get_section_runs(const Stack& stack) {
  std::vector<int32_t> runs;
  int32_t section_index = 0;
  for (const Section& section : stack.get_sections().sections) {
    for (const Section::ShortRun& run : section.runs) {
      runs.insert(runs.end(), {section_index, section.z, section.box.y + run.y,
                               section.box.x + run.begin, section.box.x + run.end});
    }
    ++section_index;
  }
  return to_row_array(runs, {5});
}

}  // namespace

void bind_stacks(py::module_& module) {
  module.attr("SECTION_FEATURE_COUNT") = kSectionFeatureCount;
  module.attr("LINK_FEATURE_COUNT") = kLinkFeatureCount;
  module.attr("OBJECT_3D_FEATURE_COUNT") = kObject3dFeatureCount;
  py::class_<Stack>(module, "Stack")
      .def(py::init(&segment_stack), "session"_a, "read"_a, "plane_count"_a, "options"_a)
      .def("rasterize_plane", rasterize_plane, "pixels"_a)
      .def("rewind", &Stack::rewind)
      .def("get_result", get_stack_result)
      .def("relink", relink_stack, "model"_a)
      .def("get_overlaps", get_overlaps)
      .def("get_section_runs", get_section_runs);
}

}  // namespace greenseg
