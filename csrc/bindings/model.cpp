// Binds the model, and the parsing of its file.
#include "bindings/arrays.h"
#include "model/model_file.h"
#include "model/registry.h"

namespace greenseg {
namespace {

using namespace py::literals;

py::dict to_dict(const ParamDict& params) {
  py::dict values;
  for (const ParamDict::Entry& entry : params.entries()) {
    py::list sections;
    for (const ParamDict& section : entry.sections) sections.append(to_dict(section));
    const auto get_integers = [&] { return ParamDict::decode_array<int32_t>(entry.bytes); };
    auto value = values[entry.key.c_str()];
    switch (entry.type) {
      case ParamDict::kInteger:
        std::move(value) = get_integers()[0];
        break;
      case ParamDict::kIntegers:
        std::move(value) = py::tuple(py::cast(get_integers()));
        break;
      case ParamDict::kBytes:
        std::move(value) = py::bytes(entry.bytes);
        break;
      case ParamDict::kText:
        std::move(value) = py::str(entry.bytes);
        break;
      case ParamDict::kSection:
        std::move(value) = sections[0];
        break;
      case ParamDict::kSections:
        std::move(value) = sections;
    }
  }
  return values;
}

// Returns the validated parameters in the newest format, with defaults filled in.
py::dict parse_model_params(std::string_view file) {
  ParamDict params = parse_model_file(file);
  const Model validated_model(params);
  return to_dict(params);
}

// Returns a preprocessor's parameters with defaults filled in, its modality, and its map names.
py::tuple describe_preprocessor(std::string_view encoded) {
  ParamDict params = ParamDict::parse(encoded);
  const std::unique_ptr<Preprocessor> preprocessor = read_preprocessor(params);
  params.expect_all_read();
  return py::make_tuple(to_dict(params), preprocessor->get_modality().name,
                        preprocessor->get_feature_map_names());
}

}  // namespace

void bind_model(py::module_& module) {
  py::register_exception<ModelError>(module, "ModelError", PyExc_ValueError);
  module.attr("MAGIC") = py::bytes(kMagic);
  module.attr("FORMAT_VERSION") = kFormatVersion;
  module.attr("MAX_MODEL_BYTES") = kMaxModelBytes;
  module.def("parse_model_params", parse_model_params);
  module.def("describe_preprocessor", describe_preprocessor);

  py::class_<Model, std::shared_ptr<Model>> model_class(module, "Model");
  model_class.def(py::init<std::string_view>(), "file_content"_a)
      .def("get_given_pixel_nm", get_given_pixel_nm, "pixel_size_um"_a, "diameter_px"_a)
      .def("check_options", check_options, "options"_a);
  const auto add_property = [&](const char* name, auto getter) {
    model_class.def_property_readonly(name, getter);
  };
  add_property("card", [](const Model& model) { return py::bytes(model.card); });
  add_property("modality",
               [](const Model& model) { return model.preprocessor->get_modality().name; });
  add_property("has_scale_estimator",
               [](const Model& model) { return model.scale_estimator.has_value(); });
  add_property("has_linker", [](const Model& model) { return model.linker.has_value(); });
  add_property("works_in_tiles", &Model::supports_tiling);
  add_property("receptive_field_radius", &Model::compute_receptive_field_radius);
  add_property("working_pixel_size_um",
               [](const Model& model) { return model.scales.working_nm / 1e3; });
  add_property("min_pixel_size_um", [](const Model& model) { return model.scales.min_nm / 1e3; });
  add_property("max_pixel_size_um", [](const Model& model) { return model.scales.max_nm / 1e3; });
  add_property("nucleus_diameter_um",
               [](const Model& model) { return model.scales.nucleus_nm / 1e3; });
  add_property("class_names", [](const Model& model) {
    return model.classifier ? model.classifier->names : std::vector<std::string>{};
  });
}

}  // namespace greenseg
