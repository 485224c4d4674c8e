#include "instances/agents/neuronalg.h"

#include "instances/agents/circuit.h"
#include "instances/agents/split_merge.h"
#include "instances/watershed.h"

namespace greenseg {
namespace {

// Returns the pixels of the polygon, expanded by `margin_px`, that belong to no other nucleus.
RleMask rasterize_unclaimed_pixels(const StarPolygon& polygon, float margin_px, int label,
                                   PaddedImage& labels) {
  Point corners[kAgentCount];
  for (int ray = 0; ray < kAgentCount; ++ray) {
    const float radius = std::max(polygon.radii[ray] + margin_px, 0.f);
    corners[ray] = {static_cast<int64_t>(polygon.get_ray_y(ray, radius) * 256),
                    static_cast<int64_t>(polygon.get_ray_x(ray, radius) * 256)};
  }
  RleMask inside;
  fill_polygon(corners, labels.box.width, labels.box.height, inside);
  return filter_mask(
      inside, [&](int y, int x) { return labels.at(y, x) == 0 || labels.at(y, x) == label; });
}

// Applies phases 4 and 5 and the threshold of phase 6.
RleMask refine_region(const RleMask& region, const FeatureMap* maps, const AgentSettings& settings,
                      PaddedImage& labels, Profiler& profiler) {
  if (!can_be_split(region)) return region;
  StarPolygon polygon = fit_star_polygon(region);
  converge_agents(polygon, region, maps[1], labels, settings.window_count, profiler);
  const int label = labels.at(region[0].y, region[0].begin);
  const RleMask expanded_region =
      rasterize_unclaimed_pixels(polygon, settings.otsu_margin_px, label, labels);
  profiler.add_ops(OpCount{16, 30} * compute_area(expanded_region));
  if (settings.otsu_margin_px == 0) return expanded_region;
  // Only the boundary band is thresholded, because in the interior Otsu's method would select the
  // chromatin as the brighter class.
  const RleMask interior =
      rasterize_unclaimed_pixels(polygon, -settings.otsu_margin_px, label, labels);
  Histogram256 histogram{};
  for_each_pixel(expanded_region, [&](int y, int x) { ++histogram[maps[0].get_row(y)[x] + 128]; });
  for_each_pixel(interior, [&](int y, int x) { --histogram[maps[0].get_row(y)[x] + 128]; });
  for (int64_t& count : histogram) count = std::max<int64_t>(count, 0);
  const int threshold = compute_otsu_threshold(histogram) - 128;
  // The original region is included because a lobed or truncated nucleus has parts that no ray
  // covers.
  return unite_masks(interior, filter_mask(unite_masks(expanded_region, region), [&](int y, int x) {
                       return maps[0].get_row(y)[x] > threshold;
                     }));
}

class AgentDecoderState : public RegionDecoderState {
 public:
  explicit AgentDecoderState(const AgentSettings& settings) : settings_(settings) {}

  FeatureMap decode_instances(const FeatureMap* maps, ThreadPool& thread_pool) override;
  // NeuronAlg has no probabilities. This score is 1/2 at the threshold and tends to 1 far above it.
  double compute_confidence(int instance_index) const override {
    const double mean_intensity =
        std::max(compute_instance_mean(instance_index, smoothed_) - kZeroLevel, 0.0);
    return mean_intensity / (mean_intensity + std::max(threshold_ - kZeroLevel, 1));
  }

 private:
  std::vector<RleMask> run_marker_watershed(const FeatureMap& smoothed, ThreadPool& thread_pool);

  const AgentSettings& settings_;
  FeatureMap smoothed_;
  int threshold_ = 0;
  FeatureMaps heights_;
  InterleavedMaps interleaved_maps_;
  Watershed watershed_;
};

std::vector<RleMask> AgentDecoderState::run_marker_watershed(const FeatureMap& smoothed,
                                                             ThreadPool& thread_pool) {
  Profiler& profiler = thread_pool.get_main_worker().profiler;
  profiler.enter_stage(Stage::kRegions);
  Histogram256 histogram{};
  for (size_t i = 0; i < smoothed.size(); i += 3) ++histogram[smoothed.data[i] + 128];
  const int threshold = std::max(compute_otsu_threshold(histogram) - 128, settings_.min_threshold);
  smoothed_ = smoothed;
  threshold_ = threshold;
  const Box full_box{0, 0, smoothed.width, smoothed.height};
  const RleMask foreground = make_mask(full_box, [&](int y, int x) {
    return smoothed.data[ptrdiff_t{y} * smoothed.width + x] > threshold;
  });
  RleMask mask;
  for (const RleMask& component : find_components(foreground, settings_.min_area)) {
    for (const Run& run : fill_holes(component)) mask.push_back(run);
  }
  std::sort(mask.begin(), mask.end(),
            [](Run a, Run b) { return std::pair(a.y, a.begin) < std::pair(b.y, b.begin); });
  mask = unite_masks(mask, {});

  // The markers are the peaks of the mask's distance transform.
  PaddedImage distances = compute_distance_transform(mask, full_box);
  const FeatureMap height = *heights_.resize(1, smoothed.width, smoothed.height);
  std::fill_n(height.data, height.size(), -128);
  for_each_pixel(mask, [&](int y, int x) {
    height.get_row(y)[x] = clamp_to_int8(distances.at(y, x) * 2 / 5 - 128);
  });
  profiler.add_ops(OpCount{3, 7} * smoothed.size());
  profiler.add_ops(OpCount{22, 50} * compute_area(mask));
  const FeatureMap channels[kChannelCount] = {height, height, height, height};
  interleaved_maps_.interleave_maps(channels, -128, thread_pool);

  std::vector<RleMask> basins;
  for (int component = 0;
       component + 1 < static_cast<int>(interleaved_maps_.component_starts.size()); ++component) {
    watershed_.flood_component(interleaved_maps_, component, static_cast<int>(basins.size()),
                               {-128, settings_.min_basin_depth}, profiler);
    basins.resize(basins.size() + watershed_.basins.size());
    for (int i = interleaved_maps_.component_starts[component];
         i < interleaved_maps_.component_starts[component + 1]; ++i) {
      const Run& run = interleaved_maps_.runs[i];
      const int32_t* basin_ids =
          interleaved_maps_.basin_ids + interleaved_maps_.get_pixel_index(run.y, 0);
      for (int x = run.begin; x < run.end;) {
        const int begin = x;
        while (x < run.end && basin_ids[x] == basin_ids[begin]) ++x;
        basins[basin_ids[begin]].push_back({run.y, begin, x});
      }
    }
  }
  return basins;
}

FeatureMap AgentDecoderState::decode_instances(const FeatureMap* maps, ThreadPool& thread_pool) {
  std::vector<RleMask> regions = run_marker_watershed(maps[0], thread_pool);
  PaddedImage labels({0, 0, maps->width, maps->height});
  for (int round = 0; round < 2; ++round)
    regions = split_and_merge_regions(std::move(regions), maps, settings_, labels, thread_pool);
  write_labels(regions, labels);
  regions = flat_map_regions(
      regions, thread_pool, Stage::kAgents, [&](RleMask& region, auto& output, Worker& worker) {
        std::vector<RleMask> components = find_components(
            refine_region(region, maps, settings_, labels, worker.profiler), settings_.min_area);
        const auto largest =
            std::max_element(components.begin(), components.end(),
                             [](auto& a, auto& b) { return compute_area(a) < compute_area(b); });
        if (largest != components.end()) output.push_back(fill_holes(*largest));
      });
  regions_ = split_and_merge_regions(std::move(regions), nullptr, settings_, labels, thread_pool);
  return {};
}

class AgentDecoder : public InstanceDecoder {
 public:
  explicit AgentDecoder(ParamDict& params)
      : settings_{params.read_integer("least_level", -128, 127, -128),
                  params.read_integer("least_depth", 0, 255, 0),
                  params.read_integer("least_area", 1, 1 << 20, 1),
                  params.read_integer("split_percent", 100, 10'000),
                  params.read_integer("merge_percent", 0, 100),
                  params.read_integer("windows", 0, 200),
                  params.read_integer("otsu_margin", 0, 32)} {}

  // The agents sense the second map.
  std::vector<std::string> get_map_names() const override { return {"smoothed", "tone"}; }
  bool is_local() const override { return false; }
  // Returns the paper's scale factor.
  double compute_downscale_factor(const Image& image) const override {
    return std::max((image.width + image.height) / 2220.0, 1.0);
  }
  std::unique_ptr<DecoderState> make_state() const override {
    return std::make_unique<AgentDecoderState>(settings_);
  }

 private:
  AgentSettings settings_;
};

}  // namespace

std::unique_ptr<InstanceDecoder> read_agent_decoder(ParamDict& params) {
  return std::make_unique<AgentDecoder>(params);
}

}  // namespace greenseg
