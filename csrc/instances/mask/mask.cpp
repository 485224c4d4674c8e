#include "instances/mask/mask.h"

#include "instances/mask/concavity_split.h"
#include "instances/mask/lcsb.h"
#include "instances/regions.h"

namespace greenseg {
namespace {

class MaskDecoder : public InstanceDecoder {
 public:
  explicit MaskDecoder(ParamDict& params) {
    patch_layout.side = params.read_integer("patch_side", 0, 4096, 0);
    patch_layout.overlap = params.read_integer("patch_overlap", 0, patch_layout.side / 2, 0);
    if (params.has_key("lcsb")) {
      ParamDict& lcsb_params = params.get_section("lcsb");
      lcsb = {lcsb_params.read_integer("low", -128, 127),
              lcsb_params.read_integer("high", -128, 127),
              read_table_graph(lcsb_params.get_section("graph"), kLcsbFeatureCount, 1, "LCSB")};
    }
    smoothing_graph = read_graph(params.get_section("smoothing"), 1, 1, "smoothing");
    ParamDict& postprocessing = params.get_section("tidying");
    threshold = postprocessing.read_integer("level", -128, 127, -1);
    split_settings.min_area = postprocessing.read_integer("least_area", 1, 1 << 20, 1);
    max_hole_area = postprocessing.read_integer("largest_hole", 0, INT32_MAX, 0);
    split_settings.max_solidity_percent = postprocessing.read_integer("most_solidity", 0, 100, 0);
    split_settings.min_depth_to_length_percent =
        postprocessing.read_integer("dents_over_cut", 10, 1000, 100);
  }

  std::vector<std::string> get_map_names() const override {
    if (lcsb) return {"foreground", "tone"};
    return {"foreground"};
  }
  PatchLayout get_patch_layout() const override { return patch_layout; }
  std::unique_ptr<DecoderState> make_state() const override;

  PatchLayout patch_layout;
  std::optional<LcsbSettings> lcsb;
  Graph smoothing_graph;  // It maps the foreground to a smoothed foreground.
  int threshold;          // Foreground values above this are in the mask.
  int max_hole_area;
  SplitSettings split_settings;
};

class MaskDecoderState : public RegionDecoderState {
 public:
  explicit MaskDecoderState(const MaskDecoder& decoder) : decoder_(decoder) {}

  FeatureMap decode_instances(const FeatureMap* maps, ThreadPool& thread_pool) override {
    const FeatureMap refined =
        decoder_.lcsb ? binarizer_.refine_foreground(maps[0], maps[1], *decoder_.lcsb, thread_pool)
                      : maps[0];
    const FeatureMap foreground = foreground_ = smoothing_runner_.run(
        decoder_.smoothing_graph, &refined, thread_pool, {Stage::kRegions, Stage::kRegions})[0];
    Profiler& profiler = thread_pool.get_main_worker().profiler;
    profiler.enter_stage(Stage::kRegions);
    const RleMask mask =
        make_mask({0, 0, foreground.width, foreground.height},
                  [&, threshold = decoder_.threshold](int y, int x) {
                    return foreground.data[ptrdiff_t{y} * foreground.width + x] > threshold;
                  });
    std::vector<RleMask> components = find_components(mask, decoder_.split_settings.min_area);
    profiler.add_ops(OpCount{2, 1} * foreground.size());
    profiler.add_ops(OpCount{60, 150} * mask.size());
    regions_ =
        flat_map_regions(components, thread_pool, Stage::kRegions,
                         [&](RleMask& component, auto& output, Worker& worker) {
                           split_at_concavities(fill_holes(component, decoder_.max_hole_area),
                                                decoder_.split_settings, output, worker.profiler);
                         });
    return foreground;
  }

  double compute_confidence(int instance_index) const override {
    return compute_sigmoid(compute_instance_mean(instance_index, foreground_) / kLogitScale);
  }

 private:
  const MaskDecoder& decoder_;
  FeatureMap foreground_;
  LcsbBinarizer binarizer_;
  GraphRunner smoothing_runner_;
};

std::unique_ptr<DecoderState> MaskDecoder::make_state() const {
  return std::make_unique<MaskDecoderState>(*this);
}

}  // namespace

std::unique_ptr<InstanceDecoder> read_mask_decoder(ParamDict& params) {
  return std::make_unique<MaskDecoder>(params);
}

}  // namespace greenseg
