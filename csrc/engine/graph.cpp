// Reads and validates a graph, and lowers its operations to the form that the kernels use.
#include "engine/graph.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace greenseg {
namespace {

using std::to_string;

constexpr int kMaxMaps = 4096;
constexpr int kMaxPlanes = 1024;
constexpr int kMaxPasses = 64;
constexpr int kMaxTaps = 4096;
constexpr int kMaxFeatures = 32767;
constexpr int kMaxTrees = 8192;
constexpr int kMaxWeight = 127;
constexpr int kMaxShift = 24;
constexpr int kMaxBias = 1 << 28;
constexpr int kMaxPartialSum = 32767;

std::vector<Tap> read_taps(ParamDict& params, int plane_count, int min_count, int max_count) {
  const std::vector<int32_t> values = params.read_integers("taps", INT32_MIN, INT32_MAX);
  if (values.size() % 3 != 0) {
    throw_corrupt_model("tap " + to_string(values.size() / 3) + " has " +
                        to_string(values.size() % 3) + " values, expected 3 (plane, dy, dx)");
  }
  std::vector<Tap> taps(check_range(static_cast<int32_t>(values.size() / 3), min_count, max_count,
                                    "the number of taps"));
  const int32_t* value = values.data();
  for (Tap& tap : taps) {
    tap.plane = check_range(*value++, 0, plane_count - 1, "a tap's plane");
    tap.dy = check_range(*value++, -kMaxMargin, kMaxMargin, "a tap's dy");
    tap.dx = check_range(*value++, -kMaxMargin, kMaxMargin, "a tap's dx");
  }
  return taps;
}

std::vector<int32_t> make_tap_indices(const std::vector<Tap>& taps) {
  std::vector<int32_t> indices(taps.size());
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

WeightPair make_weight_pair(int first, int second) {
  const auto a = static_cast<uint8_t>(first);
  const auto b = static_cast<uint8_t>(second);
  return {a, b, a, b};
}

void detect_stencil(std::vector<int32_t> weights, FilterCode& code) {
  using Stencil = FilterCode::Stencil;
  if (weights == std::vector{1, 2, 1} && code.bias == 2 && code.shift == 2)
    code.stencil = Stencil::kBlur;
  if (code.bias != 0 || code.shift != 0) return;
  std::sort(weights.begin(), weights.end());
  for (int log2_gain = 0; log2_gain <= 2; ++log2_gain) {
    const int gain = 1 << log2_gain;
    if (weights == std::vector{-gain, gain}) {
      code.stencil = Stencil::kFirstDifference;
      code.log2_gain = log2_gain;
    } else if (weights == std::vector{-gain, -gain, 2 * gain}) {
      code.stencil = Stencil::kSecondDifference;
      code.log2_gain = log2_gain;
    }
  }
}

FilterCode read_filter(ParamDict& params, int tap_count) {
  FilterCode code;
  const std::vector<int32_t> weights = params.read_integers("weights", -kMaxWeight, kMaxWeight);
  if (weights.size() != static_cast<size_t>(tap_count)) {
    throw_corrupt_model("a filter has " + to_string(weights.size()) + " weights, expected " +
                        to_string(tap_count) + " (one per tap)");
  }
  code.bias = params.read_integer("bias", -kMaxBias, kMaxBias, 0);
  code.shift = params.read_integer("shift", 0, kMaxShift, 0);
  code.is_absolute = params.read_flag("absolute", false);

  const auto append_pairs = [&](const std::vector<int>& tap_indices) {
    for (size_t i = 0; i < tap_indices.size(); i += 2) {
      const bool is_unpaired = i + 1 == tap_indices.size();
      const int a = tap_indices[i];
      const int b = is_unpaired ? a : tap_indices[i + 1];
      code.offsets.insert(code.offsets.end(), {a, b});
      code.weights.push_back(
          make_weight_pair(std::abs(weights[a]), is_unpaired ? 0 : std::abs(weights[b])));
    }
    return static_cast<int>(tap_indices.size() + 1) / 2;
  };
  int tap = 0;
  int sum_bound = 0;
  do {
    std::vector<int> added_taps, subtracted_taps;
    sum_bound = 0;
    for (; tap < tap_count && sum_bound + 128 * std::abs(weights[tap]) <= kMaxPartialSum; ++tap) {
      sum_bound += 128 * std::abs(weights[tap]);
      (weights[tap] < 0 ? subtracted_taps : added_taps).push_back(tap);
    }
    code.groups.push_back({append_pairs(added_taps), append_pairs(subtracted_taps)});
  } while (tap < tap_count);
  code.fits_16_bits = code.groups.size() == 1 &&
                      sum_bound + std::abs(code.bias) <= kMaxPartialSum && code.shift < 16;
  detect_stencil(weights, code);
  return code;
}

void group_trees(ForestCode& code) {
  const int leaf_count = 1 << code.depth;
  const auto find_max_magnitude = [&](int row) {
    const int8_t* leaves = &code.leaves[row * leaf_count];
    const auto [min_leaf, max_leaf] = std::minmax_element(leaves, leaves + leaf_count);
    return std::max(-*min_leaf, +*max_leaf);
  };
  int group_bounds[kMaxHeads] = {};
  for (int tree = 0; tree < code.tree_count; tree += 2) {
    int pair_bounds[kMaxHeads] = {};
    bool fits_group = tree > 0 && code.group_sizes.back() < kMaxGroupTrees;
    for (int head = 0; head < code.head_count; ++head) {
      const int row = head * code.tree_count + tree;
      const WeightPair scale = code.scales[row / 2];
      pair_bounds[head] =
          scale.first * find_max_magnitude(row) + scale.second * find_max_magnitude(row + 1);
      fits_group = fits_group && group_bounds[head] + pair_bounds[head] <= kMaxPartialSum;
    }
    if (!fits_group) code.group_sizes.push_back(0);
    code.group_sizes.back() += 2;
    for (int head = 0; head < code.head_count; ++head)
      group_bounds[head] = pair_bounds[head] + (fits_group ? group_bounds[head] : 0);
  }
}

// `taps` holds the forest's features on entry. The gate and the bases are appended to it.
ForestCode read_forest(ParamDict& params, int plane_count, std::vector<Tap>& taps) {
  ForestCode code;
  const int feature_count = static_cast<int>(taps.size());
  const auto append_tap = [&](int plane) {
    taps.push_back({plane, 0, 0});
    return static_cast<int32_t>(taps.size() - 1);
  };
  code.gate_offset = append_tap(params.read_integer("gate", 0, plane_count - 1));
  code.gate_low = static_cast<int8_t>(params.read_integer("gate_low", -128, 127, -128));
  code.gate_high = static_cast<int8_t>(params.read_integer("gate_high", -128, 127, 127));
  const std::vector<int32_t> bases = params.read_integers("bases", 0, plane_count - 1);
  code.head_count =
      check_range(static_cast<int32_t>(bases.size()), 1, kMaxHeads, "the number of bases");
  std::transform(bases.begin(), bases.end(), code.base_offsets, append_tap);
  code.depth = params.read_integer("depth", 1, kMaxDepth);
  const int tree_count = params.read_integer("trees", 0, kMaxTrees);
  code.shift = params.read_integer("shift", 0, kMaxShift, 0);

  const int leaf_count = 1 << code.depth;
  const int split_count = leaf_count - 1;
  const auto splits = params.read_array<uint16_t>("splits", tree_count * split_count);
  const auto thresholds = params.read_array<int8_t>("thresholds", tree_count * split_count);
  const auto leaves =
      params.read_array<int8_t>("leaves", code.head_count * tree_count * leaf_count);
  const auto scales = params.read_array<int8_t>("scales", code.head_count * tree_count);
  for (const int feature : splits)
    check_range(feature, 0, feature_count - 1, "a split's feature index");
  for (const int scale : scales) check_range(scale, 0, kMaxWeight, "a tree's scale");

  code.tree_count = tree_count + tree_count % 2;  // a padding tree has a scale of zero
  code.offsets.assign(code.tree_count * leaf_count, code.gate_offset);
  code.thresholds.resize(code.tree_count * leaf_count + kTableBytes);
  code.leaves.resize(code.head_count * code.tree_count * leaf_count + kTableBytes);
  for (int tree = 0; tree < tree_count; ++tree) {
    const int root = tree * leaf_count + 1;
    std::copy_n(&splits[tree * split_count], split_count, &code.offsets[root]);
    std::copy_n(&thresholds[tree * split_count], split_count, &code.thresholds[root]);
  }
  for (int head = 0; head < code.head_count; ++head) {
    std::copy_n(leaves.data() + head * tree_count * leaf_count, tree_count * leaf_count,
                &code.leaves[head * code.tree_count * leaf_count]);
    const int8_t* head_scales = scales.data() + head * tree_count;
    for (int tree = 0; tree < tree_count; tree += 2) {
      code.scales.push_back(
          make_weight_pair(head_scales[tree], tree + 1 < tree_count ? head_scales[tree + 1] : 0));
    }
  }
  group_trees(code);
  return code;
}

// `plane_count` is the number of planes that the pass's earlier operations produce.
Operation read_operation(ParamDict& params, const Graph& graph, int level, int plane_count) {
  Operation operation;
  operation.first_plane = plane_count;
  std::vector<Tap>& taps = operation.taps;
  const std::string type = params.read_text("kind");
  if (type == "import") {
    const int map_index =
        params.read_integer("map", 0, static_cast<int>(graph.map_levels.size()) - 1);
    const int map_level = check_range(graph.map_levels[map_index], std::max(level - 1, 0),
                                      level + 1, "the level of an imported map");
    operation.code = Import{map_index, map_level - level};
  } else if (type == "filter") {
    taps = read_taps(params, plane_count, 0, kMaxTaps);
    operation.code = read_filter(params, static_cast<int>(taps.size()));
  } else if (type == "extreme") {
    taps = read_taps(params, plane_count, 1, kMaxTaps);
    operation.code = MinMaxCode{make_tap_indices(taps), params.read_flag("maximum", false)};
  } else if (type == "argmax") {
    taps = read_taps(params, plane_count, 2, 128);
    operation.code = ArgmaxCode{make_tap_indices(taps)};
  } else if (type == "select") {
    taps = read_taps(params, plane_count, 3, 1 + (1 << kMaxSelectBits));
    const int bit_count = __builtin_ctz(static_cast<unsigned>(taps.size() - 1));
    if (taps.size() != 1 + (1u << bit_count)) {
      throw_corrupt_model("a select operation has " + to_string(taps.size() - 1) +
                          " taps after its selector, expected 2, 4, 8 or 16");
    }
    operation.code = SelectCode{make_tap_indices(taps), bit_count};
  } else if (type == "lookup") {
    taps = read_taps(params, plane_count, 1, 1);
    operation.code = LookupCode{0, params.read_array<int8_t>("table", 256)};
  } else if (type == "pattern") {
    taps = read_taps(params, plane_count, 2, 9);
    operation.code = LocalBinaryPatternCode{make_tap_indices(taps)};
  } else if (type == "forest") {
    taps = read_taps(params, plane_count, 0, kMaxFeatures);
    operation.code = read_forest(params, plane_count, taps);
    operation.plane_count = std::get<ForestCode>(operation.code).head_count;
  } else {
    throw_unknown_name("operation", type);
  }
  return operation;
}

Pass read_pass(ParamDict& params, Graph& graph) {
  Pass pass;
  pass.level = params.read_integer("level", 0, kMaxLevel, 0);
  int plane_count = 0;
  for (ParamDict& operation_params : params.get_sections("operations", 1, kMaxPlanes)) {
    pass.operations.push_back(read_operation(operation_params, graph, pass.level, plane_count));
    plane_count += pass.operations.back().plane_count;
  }
  check_range(plane_count, 1, kMaxPlanes, "the number of planes in a pass");
  pass.plane_offsets.resize(plane_count);
  const std::vector<int32_t> output_planes = params.read_integers("kept", 0, plane_count - 1);
  check_range(static_cast<int32_t>(output_planes.size()), 1, plane_count,
              "the number of kept planes");
  for (const int plane : output_planes) {
    pass.outputs.push_back({plane, static_cast<int>(graph.map_levels.size())});
    graph.map_levels.push_back(pass.level);
  }
  check_range(static_cast<int32_t>(graph.map_levels.size()), 1, kMaxMaps,
              "the number of maps in a graph");
  return pass;
}

}  // namespace

Graph read_graph(ParamDict& params) {
  Graph graph;
  graph.input_count = params.read_integer("inputs", 1, kMaxMaps);
  graph.map_levels.resize(graph.input_count);
  for (ParamDict& pass_params : params.get_sections("passes", 0, kMaxPasses))
    graph.passes.push_back(read_pass(pass_params, graph));
  graph.outputs = params.read_integers("outputs", 0, static_cast<int>(graph.map_levels.size()) - 1);
  check_range(static_cast<int32_t>(graph.outputs.size()), 1, kMaxMaps, "the number of outputs");
  plan_graph(graph);
  return graph;
}

Graph read_graph(ParamDict& params, size_t input_count, size_t output_count,
                 const std::string& role) {
  Graph graph = read_graph(params);
  if (static_cast<size_t>(graph.input_count) != input_count ||
      graph.outputs.size() != output_count) {
    throw_corrupt_model("the " + role + " graph has " + to_string(graph.input_count) +
                        " inputs and " + to_string(graph.outputs.size()) + " outputs, expected " +
                        to_string(input_count) + " and " + to_string(output_count));
  }
  for (const int map_index : graph.outputs) {
    if (graph.map_levels[map_index] == 0) continue;
    throw_corrupt_model("output map " + to_string(map_index) + " of the " + role +
                        " graph is at level " + to_string(graph.map_levels[map_index]) +
                        ", expected 0");
  }
  return graph;
}

Graph read_table_graph(ParamDict& params, size_t input_count, size_t output_count,
                       const std::string& role, int max_radius) {
  Graph graph = read_graph(params, input_count, output_count, role);
  int row_margin = 0;
  for (const Pass& pass : graph.passes) {
    for (const Operation& operation : pass.operations)
      row_margin = std::max(row_margin, operation.margin.rows);
  }
  if (graph.alignment != 1 || row_margin != 0 || graph.receptive_field_radius > max_radius) {
    throw_corrupt_model("the " + role + " graph reads outside its table entry: its alignment is " +
                        to_string(graph.alignment) + ", row margin " + to_string(row_margin) +
                        " and receptive field radius " + to_string(graph.receptive_field_radius) +
                        ", expected 1, 0 and at most " + to_string(max_radius));
  }
  return graph;
}

}  // namespace greenseg
