// Binds the session, which calibrates and segments images and tiles.
#include "bindings/session.h"

namespace greenseg {
namespace {

using namespace py::literals;

// Each function takes `options` by value, because another thread may modify the Python object while
// the GIL is released.

PythonResult segment_image(Session& session, const py::array& pixels, Options options,
                           StreamCalibration* stream) {
  const Image image = as_image(pixels);
  Array<uint32_t> labels({image.height, image.width});
  uint32_t* label_data = labels.mutable_data();
  Result result =
      run_without_gil(session, [&] { return session.segment(image, options, label_data, stream); });
  return {std::move(result), labels, {0, 0, image.width, image.height}, options.ring_px > 0};
}

PythonResult segment_tile(Session& session, const py::array& pixels, const Tile& tile,
                          Options options) {
  const Image image = as_image(pixels);
  const Image segmented =
      image.crop(tile.segment_box.translate(-tile.read_box.x, -tile.read_box.y));
  Array<uint32_t> labels({segmented.height, segmented.width});
  uint32_t* label_data = labels.mutable_data();
  Result result = run_without_gil(
      session, [&] { return session.segment_tile(image, tile, options, label_data); });
  return {std::move(result), labels, tile.segment_box, options.ring_px > 0};
}

PythonResult make_empty_result(Session& session, const py::array& pixels, Options options) {
  const Image image = as_image(pixels);
  Result result =
      run_without_gil(session, [&] { return session.make_empty_result(image, options); });
  return {std::move(result), {}, {}, options.ring_px > 0};
}

py::tuple make_calibration_tuple(const CalibrationResult& result) {
  return py::make_tuple(result.calibration, make_cost_dict(result.cost, result.energy));
}

py::tuple calibrate_image(Session& session, const py::array& pixels, Options options) {
  const Image image = as_image(pixels);
  return make_calibration_tuple(
      run_without_gil(session, [&] { return session.calibrate(image, options); }));
}

py::tuple calibrate_shared(Session& session, const py::function& read_array, int image_count,
                           Options options) {
  return make_calibration_tuple(
      run_with_image_reader(session, read_array, [&](const ImageReader& read_image) {
        return session.calibrate_shared(read_image, image_count, options);
      }));
}

// The exception's arguments are the message, the names of the modalities that the image resembles,
// and whether specifying a channel would resolve the error.
void bind_modality_mismatch_error(py::module_& module) {
  static const py::handle error_type =
      py::exception<ModalityMismatchError>(module, "ModalityMismatchError", PyExc_ValueError)
          .release();
  py::register_exception_translator([](std::exception_ptr exception) {
    try {
      std::rethrow_exception(exception);
    } catch (const ModalityMismatchError& error) {
      py::list modality_names;
      for (const Modality* modality : error.suspected_modalities)
        modality_names.append(modality->name);
      PyErr_SetObject(error_type.ptr(),
                      py::make_tuple(error.what(), modality_names, error.needs_channel).ptr());
    }
  });
}

}  // namespace

void bind_session(py::module_& module) {
  bind_modality_mismatch_error(module);
  py::class_<Session>(module, "Session")
      .def(py::init<std::shared_ptr<Model>>(), py::arg("model").none(false))
      .def_property_readonly("peak_pixel_count", &Session::peak_pixel_count)
      .def("calibrate", calibrate_image, "pixels"_a, "options"_a)
      .def("calibrate_shared", calibrate_shared, "read"_a, "image_count"_a, "options"_a)
      .def("segment", segment_image, "pixels"_a, "options"_a, "stream"_a = nullptr)
      .def("segment_tile", segment_tile, "pixels"_a, "tile"_a, "options"_a)
      .def("make_empty_result", make_empty_result, "pixels"_a, "options"_a);
}

}  // namespace greenseg
