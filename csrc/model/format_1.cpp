#include "model/format_1.h"

namespace greenseg {
namespace {

using Keys = std::initializer_list<const char*>;

class Format1Reader {
 public:
  explicit Format1Reader(std::string_view payload) : reader_(payload) {}

  ParamDict read_model() {
    ParamDict model;
    model.add_entry("card", ParamDict::kText, reader_.read_length_prefixed_bytes("the card"));
    model.add_entry("scales", read_integer_section({"working_nm", "smallest_nm", "largest_nm",
                                                    "usual_nm", "nucleus_nm"}));
    model.add_entry("input", read_preprocessor_section());
    if (read_bool()) {
      read_integer_section({"prior_weight", "tolerance"});  // the scale search uses neither value
      model.add_entry("probe", append_graph({}));
    }
    model.add_entry("pixels", read_graph_section());
    model.add_entry("method", read_decoder_section());
    reader_.expect_end();
    return model;
  }

 private:
  bool read_bool() { return reader_.read_int32("a flag", 0, 1) == 1; }

  void add_integers(ParamDict& params, Keys keys) {
    for (const char* key : keys) params.add_entry(key, reader_.read_int32(key));
  }
  ParamDict read_integer_section(Keys keys) {
    ParamDict params;
    add_integers(params, keys);
    return params;
  }
  void add_array(ParamDict& params, const char* key, uint64_t count) {
    params.add_entry(key, ParamDict::kIntegers, reader_.read_bytes(4 * count, key));
  }
  // Reads a count, and then that many groups of `group_size` integers. Returns the count.
  uint64_t add_list(ParamDict& params, const char* key, int group_size = 1) {
    const uint64_t count = reader_.read_int32(key, 0);
    add_array(params, key, count * group_size);
    return count;
  }
  void add_sections(ParamDict& params, const char* key, int max_count,
                    ParamDict (Format1Reader::*read_section)()) {
    std::vector<ParamDict> sections(reader_.read_int32(key, 0, max_count));
    for (ParamDict& section : sections) section = (this->*read_section)();
    params.add_entry(key, std::move(sections));
  }
  // Reads an index into `type_names`. Returns that name, and a new section with it as its "kind".
  std::pair<std::string_view, ParamDict> read_tagged_section(const char* tag_name,
                                                             Keys type_names) {
    const char* type =
        type_names
            .begin()[reader_.read_int32(tag_name, 0, static_cast<int>(type_names.size()) - 1)];
    ParamDict params;
    params.add_entry("kind", ParamDict::kText, type);
    return {type, std::move(params)};
  }
  ParamDict append_graph(ParamDict params) {
    params.add_entry("graph", read_graph_section());
    return params;
  }

  ParamDict read_preprocessor_section() {
    auto [type, params] =
        read_tagged_section("the input type", {"stains", "fluorescence", "ultrasound"});
    if (type == "stains") {
      for (const char* key : {"haematoxylin", "eosin"}) add_array(params, key, 3);
      add_integers(params, {"tissue_density"});
      add_array(params, "least_ranges", 3);
      add_integers(params, {"least_ratio"});
    } else if (type == "fluorescence") {
      add_integers(params, {"background_level", "least_range", "least_signal_to_noise"});
    } else {
      add_integers(params, {"side", "scan_area", "wavelets"});
    }
    return std::move(params);
  }

  ParamDict read_decoder_section() {
    auto [type, params] = read_tagged_section("the method type", {"outlines", "mask", "agents"});
    if (type == "outlines") {
      params.add_entry(
          "thresholds",
          read_integer_section({"mask_level", "least_depth", "join_depth", "least_area",
                                "largest_area", "shortlist_score", "shortlist_gap", "keep_score"}));
      params.add_entry("region", read_graph_section());
      add_sections(params, "rays", 8, &Format1Reader::read_graph_section);
      params.add_entry("verdict", read_graph_section());
    } else if (type == "mask") {
      add_integers(params, {"patch_side", "patch_overlap"});
      if (read_bool())
        params.add_entry("lcsb", append_graph(read_integer_section({"low", "high"})));
      params.add_entry("smoothing", read_graph_section());
      params.add_entry("tidying", read_integer_section({"level", "least_area", "largest_hole",
                                                        "most_solidity", "dents_over_cut"}));
    } else {
      add_integers(params, {"least_level", "least_depth", "least_area", "split_percent",
                            "merge_percent", "windows", "otsu_margin"});
    }
    return std::move(params);
  }

  ParamDict read_graph_section() {
    ParamDict params = read_integer_section({"inputs"});
    add_sections(params, "passes", 64, &Format1Reader::read_pass_section);
    add_list(params, "outputs");
    return params;
  }

  ParamDict read_pass_section() {
    ParamDict params = read_integer_section({"level"});
    add_sections(params, "operations", 1024, &Format1Reader::read_operation_section);
    add_list(params, "kept");
    return params;
  }

  ParamDict read_operation_section() {
    auto [type, params] = read_tagged_section(
        "an operation type", {"import", "filter", "extreme", "forest", "lookup", "pattern"});
    if (type == "import") {
      add_integers(params, {"map"});
      return std::move(params);
    }
    const uint64_t tap_count = add_list(params, "taps", 3);
    if (type == "filter") {
      add_array(params, "weights", tap_count);
      add_integers(params, {"bias", "shift", "absolute"});
    }
    if (type == "extreme") add_integers(params, {"maximum"});
    if (type == "lookup") add_bytes(params, "table", 256);
    if (type == "forest") add_forest(params);
    return std::move(params);
  }

  void add_forest(ParamDict& params) {
    add_integers(params, {"gate", "gate_low", "gate_high"});
    const uint64_t head_count = add_list(params, "bases");
    add_integers(params, {"depth", "trees", "shift"});
    const uint64_t leaf_count = 1 << params.read_integer("depth", 1, 7);
    const uint64_t tree_count = params.read_integer("trees", 0, 8192);
    add_bytes(params, "splits", 2 * tree_count * (leaf_count - 1));
    add_bytes(params, "thresholds", tree_count * (leaf_count - 1));
    add_bytes(params, "leaves", head_count * tree_count * leaf_count);
    add_bytes(params, "scales", head_count * tree_count);
  }
  void add_bytes(ParamDict& params, const char* key, uint64_t count) {
    params.add_entry(key, ParamDict::kBytes, reader_.read_bytes(count, key));
  }

  ByteReader reader_;
};

}  // namespace

ParamDict upgrade_format_1(std::string_view payload) { return Format1Reader(payload).read_model(); }

}  // namespace greenseg
