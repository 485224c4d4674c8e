#include "model/model.h"

#include <sstream>

#include "measure/intensity.h"
#include "model/model_file.h"
#include "model/registry.h"

namespace greenseg {
namespace {

using std::to_string;

ScaleConfig read_scales(ParamDict& params) {
  ScaleConfig scales;
  scales.working_nm = params.read_integer("working_nm", 16, 10'000'000);
  const int lower_limit_nm = std::max(scales.working_nm / 64, 1);
  const int upper_limit_nm = scales.working_nm * 8;
  scales.min_nm = params.read_integer("smallest_nm", lower_limit_nm, upper_limit_nm);
  scales.max_nm = params.read_integer("largest_nm", scales.min_nm, upper_limit_nm);
  scales.prior_nm = params.read_integer("usual_nm", scales.min_nm, scales.max_nm);
  scales.nucleus_nm = params.read_integer("nucleus_nm", 1, INT32_MAX);
  return scales;
}

Graph read_scale_estimator(ParamDict& params, size_t feature_map_count) {
  Graph graph = read_graph(params.get_section("graph"));
  check_range(static_cast<int32_t>(graph.outputs.size()), 2, 3,
              "the number of outputs of the scale graph");
  if (static_cast<size_t>(graph.input_count) != feature_map_count) {
    throw_corrupt_model("the scale graph has " + to_string(graph.input_count) +
                        " inputs, expected " + to_string(feature_map_count));
  }
  const int level = graph.map_levels[graph.outputs[0]];
  for (const int map_index : graph.outputs) {
    if (graph.map_levels[map_index] == level) continue;
    throw_corrupt_model("output map " + to_string(map_index) + " of the scale graph is at level " +
                        to_string(graph.map_levels[map_index]) + ", expected " + to_string(level) +
                        " like the first output");
  }
  return graph;
}

std::vector<std::string> split_at_commas(const std::string& text) {
  std::vector<std::string> names;
  std::istringstream stream(text);
  for (std::string name; std::getline(stream, name, ',');) names.push_back(name);
  return names;
}

}  // namespace

Model::Model(std::string_view file_content) : file_bytes(file_content.size()) {
  ParamDict params = parse_model_file(file_content);
  read_components(params);
}

void Model::read_components(ParamDict& params) {
  card = params.read_text("card");
  scales = read_scales(params.get_section("scales"));
  preprocessor = read_preprocessor(params.get_section("input"));
  const size_t feature_map_count = preprocessor->get_feature_map_names().size();
  if (params.has_key("probe"))
    scale_estimator = read_scale_estimator(params.get_section("probe"), feature_map_count);
  require_valid_model(
      !scale_estimator || get_scale_basis() != ScaleBasis::kFrame,
      "the model has a 'probe' section, expected none for an input of fixed frame size");

  decoder = read_decoder(params.get_section("method"));
  const std::vector<std::string> decoder_map_names = decoder->get_map_names();
  const auto names = params.has_key("map_names") ? split_at_commas(params.read_text("map_names"))
                                                 : decoder_map_names;
  pixel_graph = read_graph(params.get_section("pixels"), feature_map_count, names.size(), "pixel");
  for (const std::string& name : decoder_map_names) {
    const auto match = std::find(names.begin(), names.end(), name);
    require_valid_model(match != names.end(), "the pixel graph has no map named '" + name +
                                                  "', expected it in 'map_names'");
    decoder_map_indices.push_back(static_cast<int>(match - names.begin()));
  }
  const PatchLayout layout = decoder->get_patch_layout();
  const int patch_stride = layout.side - layout.overlap;
  require_valid_model(patch_stride % pixel_graph.alignment == 0,
                      "patch_side - patch_overlap is " + to_string(patch_stride) +
                          ", expected a multiple of the pixel graph's alignment, " +
                          to_string(pixel_graph.alignment));
  require_valid_model(layout.side == 0 || decoder_map_indices[0] == 0,
                      "the foreground is output " + to_string(decoder_map_indices[0]) +
                          " of the pixel graph, expected output 0 when patch_side is set");

  measurements = read_measurements(params, *preprocessor);
  ring_intensity = make_ring_intensity_measurement(*preprocessor);
  if (params.has_key("linking")) linker.emplace(params.get_section("linking"));
  require_valid_model(
      !linker || preprocessor->get_modality().is_single_channel,
      "the model has a 'linking' section, expected none unless its input is fluorescence");
  if (params.has_key("classes")) classifier.emplace(params.get_section("classes"));
  require_valid_model(
      !classifier || can_learn_classes(),
      "the model has a 'classes' section, expected none unless its input has a variable frame "
      "size and at least " +
          to_string(ClassFeatureMaps::kMapCount) + " feature maps");
  params.expect_all_read();
}

int Model::compute_receptive_field_radius() const {
  return std::max(
      {preprocessor->get_receptive_field_radius() + pixel_graph.receptive_field_radius +
           decoder->get_patch_layout().overlap,
       preprocessor->get_stain_matrix() ? TissueDetector::kReceptiveFieldRadius : 0,
       classifier ? preprocessor->get_receptive_field_radius() + kAppearanceRadiusPx : 0});
}

int Model::compute_margin_px(double pixel_nm, bool with_classes, double ring_px) const {
  constexpr double kComponentDiameter = 4;  // in units of nucleus_nm
  const double neighbor_radius_nm =
      with_classes && classifier ? 1.0 * classifier->neighbor_radius_px * scales.working_nm : 0;
  const double margin =
      (kComponentDiameter * scales.nucleus_nm + neighbor_radius_nm) / pixel_nm + 2 * ring_px;
  return static_cast<int>(std::min(std::ceil(margin), 1e6));
}

std::vector<FeatureMap> Model::select_decoder_maps(const std::vector<FeatureMap>& outputs) const {
  std::vector<FeatureMap> maps;
  for (const int index : decoder_map_indices) maps.push_back(outputs[index]);
  return maps;
}

Grid Model::make_grid(const Image& image, double pixel_nm) const {
  if (get_scale_basis() == ScaleBasis::kFrame) return {};
  const double spacing = scales.working_nm * static_cast<double>(kSpacingOne) / pixel_nm;
  return make_working_grid(image, static_cast<int64_t>(spacing + 0.5), get_alignment());
}

}  // namespace greenseg
