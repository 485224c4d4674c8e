// Binds the options of segmentation, and the calibration that they may carry.
#include "bindings/result.h"
#include "warning_text.h"

namespace greenseg {
namespace {

using namespace py::literals;

// Plain values, so that a calibration can be compared, printed and sent to other machines.
using CalibrationState = std::tuple<int, double, std::optional<std::array<float, 3>>,
                                    std::vector<int32_t>, std::string, bool, bool, bool>;

CalibrationState get_calibration_state(const ImageCalibration& calibration) {
  std::optional<std::array<float, 3>> intensity_scaling;
  if (const auto& scaling = calibration.intensity_scaling)
    intensity_scaling = {scaling->offset, scaling->gain, scaling->zero_replacement};
  return {calibration.channel,
          calibration.pixel_nm,
          intensity_scaling,
          calibration.statistics,
          calibration.suspected_modality ? calibration.suspected_modality->name : "",
          calibration.is_modality_mismatch,
          calibration.is_scale_ambiguous,
          calibration.is_scale_from_prior};
}

ImageCalibration restore_calibration(const CalibrationState& state) {
  ImageCalibration calibration;
  std::optional<std::array<float, 3>> scaling;
  std::string similar_modality;
  std::tie(calibration.channel, calibration.pixel_nm, scaling, calibration.statistics,
           similar_modality, calibration.is_modality_mismatch, calibration.is_scale_ambiguous,
           calibration.is_scale_from_prior) = state;
  if (scaling) calibration.intensity_scaling = {(*scaling)[0], (*scaling)[1], (*scaling)[2]};
  for (const Modality* modality : {&kHAndE, &kImmunostain, &kFluorescence, &kUltrasound}) {
    if (similar_modality == modality->name) calibration.suspected_modality = modality;
  }
  return calibration;
}

ImageCalibration make_calibration(int channel, double pixel_nm) {
  ImageCalibration calibration;
  calibration.channel = channel;
  calibration.pixel_nm = pixel_nm;
  return calibration;
}

ImageCalibration downsample_calibration(ImageCalibration calibration, int factor) {
  calibration.pixel_nm *= factor;
  return calibration;
}

std::vector<const char*> get_calibration_warnings(const ImageCalibration& calibration,
                                                  bool has_objects) {
  return format_warnings(get_calibration_flags(calibration, has_objects));
}

void bind_calibration(py::module_& module) {
  py::class_<ImageCalibration>(module, "Calibration")
      .def(py::init(&make_calibration), "channel"_a = -1, "pixel_nm"_a = 0)
      .def_readonly("channel", &ImageCalibration::channel)
      .def_readonly("pixel_nm", &ImageCalibration::pixel_nm)
      .def_property_readonly(
          "warnings",
          [](const ImageCalibration& self) { return get_calibration_warnings(self, true); })
      .def("get_warnings", get_calibration_warnings, "has_objects"_a)
      .def("downsample", downsample_calibration, "factor"_a)
      .def(
          "__eq__",
          [](const ImageCalibration& a, const ImageCalibration& b) {
            return get_calibration_state(a) == get_calibration_state(b);
          },
          py::is_operator())
      .def("__hash__",
           [](const ImageCalibration& self) {
             return py::hash(py::make_tuple(self.channel, self.pixel_nm));
           })
      .def("__repr__",
           [](const ImageCalibration& self) {
             return py::str("Calibration{}").format(get_calibration_state(self));
           })
      .def(py::pickle(&get_calibration_state, &restore_calibration));
  py::class_<StreamCalibration>(module, "StreamCalibration")
      .def(py::init<>())
      .def("reset", &StreamCalibration::reset);
}

using PositiveRuleTuple = std::pair<std::string, std::vector<double>>;

PositiveRuleTuple get_positive(const Options& options) {
  return {options.positive.column, options.positive.thresholds};
}

void set_positive(Options& options, const PositiveRuleTuple& rule) {
  options.positive = {rule.first, rule.second};
}

std::shared_ptr<Annotations> get_annotations(const Options& options) {
  if (options.annotations->empty()) return nullptr;
  return std::const_pointer_cast<Annotations>(options.annotations);
}

void set_annotations(Options& options, std::shared_ptr<Annotations> annotations) {
  options.annotations = annotations ? annotations : std::make_shared<Annotations>();
}

std::optional<ImageCalibration> get_calibration(const Options& options) {
  return options.calibration;
}

void set_calibration(Options& options, std::optional<ImageCalibration> calibration) {
  options.calibration = std::move(calibration);
}

double get_grid_g_per_kwh(const Options& options) { return options.energy.grid_g_per_kwh; }

void set_grid_g_per_kwh(Options& options, double value) { options.energy.grid_g_per_kwh = value; }

std::optional<double> get_core_watts(const Options& options) {
  if (options.energy.core_watts == 0) return std::nullopt;
  return options.energy.core_watts;
}

void set_core_watts(Options& options, std::optional<double> value) {
  options.energy.core_watts = value.value_or(0);
}

}  // namespace

void bind_options(py::module_& module) {
  bind_calibration(module);
  py::class_<Options>(module, "Options")
      .def(py::init<>())
      .def_readwrite("pixel_size_um", &Options::pixel_size_um)
      .def_readwrite("diameter_px", &Options::diameter_px)
      .def_readwrite("magnification", &Options::magnification)
      .def_readwrite("channel", &Options::channel)
      .def_readwrite("force", &Options::force)
      .def_readwrite("classes", &Options::classes)
      .def_readwrite("appearances", &Options::appearances)
      .def_readwrite("ring_px", &Options::ring_px)
      .def_readwrite("threads", &Options::threads)
      .def_readwrite("scratch_bytes", &Options::scratch_bytes)
      .def_property("calibration", get_calibration, set_calibration)
      .def_property("positive", get_positive, set_positive)
      .def_property("annotations", get_annotations, set_annotations)
      .def_property("grid_g_per_kwh", get_grid_g_per_kwh, set_grid_g_per_kwh)
      .def_property("core_watts", get_core_watts, set_core_watts);
}

}  // namespace greenseg
