// The registry of all preprocessors, instance decoders and measurements.
#include "model/registry.h"

#include "instances/agents/neuronalg.h"
#include "instances/mask/mask.h"
#include "instances/star_polygons/outline_decoder.h"
#include "measure/border.h"
#include "measure/confidence.h"
#include "measure/intensity.h"
#include "measure/markers.h"
#include "measure/shape.h"
#include "preprocess/brightfield/local_stains.h"
#include "preprocess/brightfield/stains.h"
#include "preprocess/fluorescence/global_normalization.h"
#include "preprocess/fluorescence/local_normalization.h"
#include "preprocess/ultrasound/scan.h"

namespace greenseg {
namespace {

template <class Component>
struct RegistryEntry {
  const char* name;  // the "kind" in the model file, whose meaning is fixed once it is released
  std::unique_ptr<Component> (*read_component)(ParamDict&);
};

constexpr RegistryEntry<Preprocessor> kPreprocessors[] = {
    {"local stains", read_local_stains},
    {"local immunostains", read_local_immunostains},
    {"local fluorescence", read_local_fluorescence},
    {"stains", read_macenko_stains},
    {"fluorescence", read_global_fluorescence},
    {"ultrasound", read_ultrasound},
};

constexpr RegistryEntry<InstanceDecoder> kDecoders[] = {
    {"outlines", read_outline_decoder},
    {"mask", read_mask_decoder},
    {"agents", read_agent_decoder},
};

// The order here is the column order. A factory returns null if it does not apply to the model.
constexpr std::unique_ptr<Measurement> (*kMeasurementFactories[])(ParamDict&,
                                                                  const Preprocessor&) = {
    make_shape_measurement,  make_intensity_measurement, make_confidence_measurement,
    make_border_measurement, make_marker_measurement,
};

template <class Component, size_t kCount>
std::unique_ptr<Component> read_registered_component(
    const RegistryEntry<Component> (&registry)[kCount], ParamDict& params, const char* category) {
  const std::string name = params.read_text("kind");
  for (const RegistryEntry<Component>& entry : registry) {
    if (name == entry.name) return entry.read_component(params);
  }
  throw_unknown_name(category, name);
}

}  // namespace

std::unique_ptr<Preprocessor> read_preprocessor(ParamDict& params) {
  return read_registered_component(kPreprocessors, params, "input");
}
std::unique_ptr<InstanceDecoder> read_decoder(ParamDict& params) {
  return read_registered_component(kDecoders, params, "method");
}

Measurements read_measurements(ParamDict& model_params, const Preprocessor& preprocessor) {
  Measurements measurements;
  for (const auto make_measurement : kMeasurementFactories) {
    if (auto measurement = make_measurement(model_params, preprocessor))
      measurements.push_back(std::move(measurement));
  }
  return measurements;
}

}  // namespace greenseg
