// Binds the core's stages individually, so that training uses the same features as inference.
#include "bindings/arrays.h"
#include "calibration/scale_search.h"
#include "instances/agents/circuit.h"
#include "instances/mask/lcsb.h"
#include "instances/star_polygons/outline_decoder.h"
#include "preprocess/brightfield/macenko.h"
#include "preprocess/fluorescence/levels.h"

namespace greenseg {
namespace {

std::vector<FeatureMap> as_feature_maps(const std::vector<Array<int8_t>>& arrays,
                                        size_t expected_count) {
  std::vector<FeatureMap> maps;
  for (const Array<int8_t>& array : arrays) {
    if (array.ndim() != 2 || array.size() == 0 || array.size() > kMaxPixels ||
        array.shape(0) != arrays[0].shape(0) || array.shape(1) != arrays[0].shape(1)) {
      throw std::invalid_argument("map " + std::to_string(maps.size()) + " has the shape " +
                                  format_shape(array) + ", expected two dimensions, 1 to " +
                                  std::to_string(kMaxPixels) +
                                  " pixels and the same shape for all maps");
    }
    maps.push_back({const_cast<int8_t*>(array.data()), static_cast<int>(array.shape(1)),
                    static_cast<int>(array.shape(0))});
  }
  if (maps.size() != expected_count) {
    throw std::invalid_argument("got " + std::to_string(maps.size()) + " maps, expected " +
                                std::to_string(expected_count));
  }
  return maps;
}

// A graph without a model, and the scratch memory to run it. It is not thread-safe.
struct StandaloneGraph {
  Graph graph;
  std::vector<Worker> workers;
  GraphRunner runner;
  Cost cost;

  explicit StandaloneGraph(std::string_view encoded) {
    ParamDict params = ParamDict::parse(encoded);
    graph = read_graph(params);
    params.expect_all_read();
  }

  py::list run(const std::vector<Array<int8_t>>& arrays, int thread_count) {
    const std::vector<FeatureMap> inputs = as_feature_maps(arrays, graph.input_count);
    const Kernels& kernels = select_kernels();
    const std::vector<FeatureMap> outputs = [&] {
      const py::gil_scoped_release released;
      ThreadPool pool(workers, thread_count, kernels);
      const auto& maps = runner.run(graph, inputs.data(), pool, {Stage::kPlanes, Stage::kTrees});
      cost = pool.get_main_worker().profiler.take_cost();
      return maps;
    }();
    py::list result;
    for (const FeatureMap& map : outputs) result.append(to_array(map));
    return result;
  }
};

// Returns the channel that the model would read. Throws the same errors as segmentation if the
// image is invalid or of another modality.
int validate_and_select_channel(const Model& model, const py::array& pixels, int channel,
                                bool force) {
  const Image image = as_image(pixels);
  Calibration calibration{channel, 0, {}, {}};
  try {
    Profiler unused_profiler;
    model.preprocessor->validate_image(image, calibration, unused_profiler);
  } catch (const ModalityMismatchError&) {
    if (!force) throw;
  }
  check_calibration(model, image, calibration);
  compute_value_range(image, 0, image.channel_count);
  return calibration.channel;
}

// Returns the input feature maps of the model's graphs, and their GridTransform. It does not check
// the image's modality.
py::tuple compute_input_maps(const Model& model, const py::array& pixels,
                             ImageCalibration calibration) {
  const Image image = as_image(pixels);
  calibration.pixel_nm =
      std::clamp<double>(calibration.pixel_nm, model.scales.min_nm, model.scales.max_nm);
  check_calibration(model, image, calibration);
  const std::unique_ptr<PreprocessorState> preprocessor_state = model.preprocessor->create_state();
  SingleThreadPool single_thread;
  const PreprocessedImage preprocessed = [&] {
    const py::gil_scoped_release released;
    preprocessor_state->load_image(image, calibration, single_thread.pool);
    const Grid grid = model.make_grid(image, calibration.pixel_nm);
    check_grid(grid);
    return preprocessor_state->compute_feature_maps(grid, calibration, single_thread.pool);
  }();
  py::list maps;
  for (int map_index = 0; map_index < model.pixel_graph.input_count; ++map_index)
    maps.append(to_array(preprocessed.maps[map_index]));
  return py::make_tuple(maps, GridTransform(preprocessed.grid));
}

// Returns an array of the shape (feature, pixel). `pixel_indices` index the flattened image.
Array<int8_t> compute_lcsb_feature_array(const Array<int8_t>& array,
                                         const Array<int>& pixel_indices) {
  const FeatureMap image = as_feature_maps({array}, 1)[0];
  const int pixel_count = static_cast<int>(pixel_indices.size());
  const int* indices = pixel_indices.data();
  for (int i = 0; i < pixel_count; ++i) {
    if (indices[i] < 0 || indices[i] >= array.size()) {
      throw std::invalid_argument("the pixel index is " + std::to_string(indices[i]) +
                                  ", expected 0 to " + std::to_string(array.size() - 1));
    }
  }
  Array<int8_t> features({kLcsbFeatureCount, pixel_count});
  int8_t* feature_data = features.mutable_data();
  if (pixel_count == 0) return features;
  {
    const py::gil_scoped_release released;
    FeatureTable table;
    Profiler unused_profiler;
    compute_lcsb_features(image, indices, pixel_count, table, unused_profiler);
    for (int feature = 0; feature < kLcsbFeatureCount; ++feature)
      std::copy_n(table.get_feature(feature), pixel_count,
                  feature_data + ptrdiff_t{feature} * pixel_count);
  }
  return features;
}

// Returns spike counts of the shape (window, neuron), for currents of the shape (window, sensor).
Array<float> simulate_circuit(const std::vector<std::array<float, kSensorCount>>& window_currents) {
  AgentCircuit circuit;
  std::vector<float> spike_counts;
  for (const auto& window : window_currents) {
    AgentLanes currents[kSensorCount];
    for (int sensor = 0; sensor < kSensorCount; ++sensor) currents[sensor].fill(window[sensor]);
    circuit.run_window(currents);
    for (const AgentLanes& neuron : circuit.spike_counts) spike_counts.push_back(neuron[0]);
  }
  return to_row_array(spike_counts, {kNeuronCount});
}

// Returns the agents' radii after they converge from the outline of the positive pixels of `mask`.
Array<float> compute_converged_radii(const Array<int8_t>& gray, const Array<int8_t>& mask,
                                     int window_count) {
  const std::vector<FeatureMap> maps = as_feature_maps({gray, mask}, 2);
  PaddedImage labels({0, 0, maps[0].width, maps[0].height});
  const RleMask region =
      make_mask(labels.box, [&](int y, int x) { return maps[1].get_row(y)[x] > 0; });
  if (region.empty())
    throw std::invalid_argument("mask has 0 positive pixels, expected at least 1");
  StarPolygon polygon = fit_star_polygon(region);
  Profiler unused_profiler;
  converge_agents(polygon, region, maps[0], labels, window_count, unused_profiler);
  return to_array(polygon.radii.data(), {kAgentCount});
}

// Records the final input features of each type of graph, and the geometry needed to label them.
// Each run is (outline index, y, begin, end), on a grid `upsampling` times finer than the maps.
struct FeatureRecorder : FeatureObserver {
  Image output_image;
  Grid grid;
  std::vector<int8_t> region_features, ray_features, outline_features;
  std::vector<int32_t> basin_ids, candidate_basin_ids, ray_geometry, runs;
  int last_round;

  FeatureRecorder(const FeatureMap& reference_map, int upsampling, int round_count)
      : output_image{nullptr, upsampling * reference_map.width, upsampling * reference_map.height,
                     0},
        grid{{upsampling * kSpacingOne, 0, reference_map.width, 0},
             {upsampling * kSpacingOne, 0, reference_map.height, 0}},
        basin_ids(reference_map.size(), -1),
        last_round(round_count - 1) {}

  void record_region_features(const std::vector<Candidate>& candidates, int first_id) override {
    for (const Candidate& candidate : candidates) {
      region_features.insert(region_features.end(), candidate.features,
                             candidate.features + kRegionFeatureCount);
      for (int i = 0; i < kMaxBasinCount; ++i)
        candidate_basin_ids.push_back(i < candidate.basin_count ? first_id + candidate.basins[i]
                                                                : -1);
    }
  }

  void record_ray_features(int round, const Outline* outlines, int outline_count,
                           const FeatureTable& table) override {
    if (round != last_round) return;
    for (int i = 0; i < outline_count; ++i) {
      for (int feature = 0; feature < kRayFeatureCount; ++feature) {
        const int8_t* lanes = table.get_feature(feature) + i * kRayLanes;
        ray_features.insert(ray_features.end(), lanes, lanes + kRayLanes);
      }
      const Outline& outline = outlines[i];
      for (int ray = 0; ray < kRayCount; ++ray) {
        ray_geometry.insert(ray_geometry.end(),
                            {outline.center_y, outline.center_x, outline.step_y[ray],
                             outline.step_x[ray], outline.radii[ray]});
      }
    }
  }

  void record_outline_features(const Outline* outlines, int outline_count,
                               const FeatureTable& table) override {
    std::vector<Run> rasterized_runs;
    for (int i = 0; i < outline_count; ++i) {
      const int outline_index = static_cast<int>(outline_features.size() / kOutlineFeatureCount);
      for (int feature = 0; feature < kOutlineFeatureCount; ++feature)
        outline_features.push_back(table.get_feature(feature)[i]);
      rasterize_outline(outlines[i], grid, output_image, rasterized_runs);
      for (const Run& run : rasterized_runs)
        runs.insert(runs.end(), {outline_index, run.y, run.begin, run.end});
    }
  }
};

struct DecoderTrace {
  Array<int32_t> basin_ids, candidate_basin_ids, ray_geometry, outline_runs;
  Array<int8_t> region_features, ray_features, outline_features;
};

DecoderTrace record_decoder_trace(const Model& model, const std::vector<Array<int8_t>>& arrays,
                                  int upsampling) {
  const std::vector<FeatureMap> maps = as_feature_maps(arrays, kChannelCount);
  const FeatureMap& reference_map = maps[0];
  const auto* decoder = dynamic_cast<const OutlineDecoder*>(model.decoder.get());
  if (decoder == nullptr)
    throw std::invalid_argument(
        "the model's decoder does not predict outlines, expected a star-polygon decoder");
  FeatureRecorder recorder(reference_map, std::clamp(upsampling, 1, 4),
                           static_cast<int>(decoder->settings.ray_graphs.size()));
  SingleThreadPool single_thread;
  {
    const py::gil_scoped_release released;
    OutlineDecoderState decoder_state(decoder->settings, &recorder);
    decoder_state.decode_instances(maps.data(), single_thread.pool);
    const InterleavedMaps& interleaved_maps = decoder_state.interleaved_maps();
    for (const Run& run : interleaved_maps.runs) {
      std::copy_n(interleaved_maps.basin_ids + interleaved_maps.get_pixel_index(run.y, run.begin),
                  run.end - run.begin,
                  &recorder.basin_ids[run.y * reference_map.width + run.begin]);
    }
  }
  return {to_row_array(recorder.basin_ids, {reference_map.width}),
          to_row_array(recorder.candidate_basin_ids, {kMaxBasinCount}),
          to_row_array(recorder.ray_geometry, {kRayCount, 5}),
          to_row_array(recorder.runs, {4}),
          to_row_array(recorder.region_features, {kRegionFeatureCount}),
          to_row_array(recorder.ray_features, {kRayFeatureCount, kRayLanes}),
          to_row_array(recorder.outline_features, {kOutlineFeatureCount})};
}

std::vector<std::string> get_lcsb_feature_names() {
  std::vector<std::string> names(kLcsbSide * kLcsbSide, "the neighbourhood");
  for (const FeatureGroup& group : kTextureGroups)
    names.insert(names.end(), group.count, group.name);
  return names;
}

std::vector<std::pair<int, int>> compute_patch_ranges(int length, int side, int overlap) {
  if (overlap < 0 || side <= overlap) {
    throw std::invalid_argument("overlap is " + std::to_string(overlap) +
                                ", expected at least 0 and less than the patch side " +
                                std::to_string(side));
  }
  std::vector<std::pair<int, int>> ranges;
  for (const PatchSpan& span : compute_patch_spans({side, overlap}, length, 0))
    ranges.emplace_back(span.begin, span.end);
  return ranges;
}

}  // namespace

void bind_training(py::module_& module) {
  using namespace py::literals;
  module.attr("ZERO_LEVEL") = kZeroLevel;
  module.attr("STAIN_SPAN") = kStainSpan;
  module.attr("LINEAR_SPAN") = kLinearSpan;
  module.attr("SCALE_CROP_SIDE") = kCropSide;
  module.attr("STEPS_PER_OCTAVE") = kStepsPerOctave;
  module.attr("AREA_PER_SQUARE_DIAMETER") = kAreaPerSquareDiameter;
  module.attr("DECODER_CHANNEL_COUNT") = kChannelCount;
  module.attr("REGION_FEATURE_COUNT") = kRegionFeatureCount;
  module.attr("RAY_FEATURE_COUNT") = int{kRayFeatureCount};
  module.attr("RAY_SAMPLE_COUNT") = kRaySampleCount;
  module.attr("RAY_PADDING") = kRayPadding;
  module.attr("RAY_RADIAL_OFFSET_INDEX") = int{kRadialOffset};
  module.attr("RAY_MEAN_INTENSITY_INDICES") =
      std::array<int, 2>{kMeanIntensity, kMeanSecondIntensity};
  module.attr("OUTLINE_FEATURE_COUNT") = kOutlineFeatureCount;
  module.attr("LCSB_SIDE") = kLcsbSide;
  module.attr("LCSB_FEATURE_COUNT") = kLcsbFeatureCount;
  module.def("get_lcsb_feature_names", get_lcsb_feature_names);
  module.def("decode_signal_to_noise", decode_signal_to_noise);
  module.def("compute_patch_spans", compute_patch_ranges);
  module.def("validate_image", validate_and_select_channel);
  py::class_<DecoderTrace>(module, "DecoderTrace")
      .def_readonly("basin_ids", &DecoderTrace::basin_ids)
      .def_readonly("candidate_basin_ids", &DecoderTrace::candidate_basin_ids)
      .def_readonly("ray_geometry", &DecoderTrace::ray_geometry)
      .def_readonly("outline_runs", &DecoderTrace::outline_runs)
      .def_readonly("region_features", &DecoderTrace::region_features)
      .def_readonly("ray_features", &DecoderTrace::ray_features)
      .def_readonly("outline_features", &DecoderTrace::outline_features);
  py::class_<StandaloneGraph>(module, "Graph")
      .def(py::init<std::string_view>())
      .def("run", &StandaloneGraph::run, "maps"_a, "threads"_a = 1)
      .def_property_readonly(
          "reach", [](const StandaloneGraph& self) { return self.graph.receptive_field_radius; })
      .def_property_readonly("tree_seconds", [](const StandaloneGraph& self) {
        return self.cost.seconds[static_cast<int>(Stage::kTrees)];
      });
  module.def("compute_input_maps", compute_input_maps);
  module.def("compute_lcsb_features", compute_lcsb_feature_array);
  module.def("simulate_circuit", simulate_circuit);
  module.def("compute_converged_radii", compute_converged_radii);
  module.def("record_decoder_trace", record_decoder_trace);
}

}  // namespace greenseg
