#include "preprocess/brightfield/stains.h"

#include "preprocess/brightfield/stain_separation.h"
#include "preprocess/brightfield/validation.h"

namespace greenseg {
namespace {

class MacenkoState : public PreprocessorState {
 public:
  explicit MacenkoState(const MacenkoSettings& settings) : settings_(settings) {}

  Image load_image(const Image& image, Calibration& calibration, ThreadPool& pool) override {
    if (!calibration.intensity_scaling)
      calibration.intensity_scaling = compute_uint8_scaling(image);
    rgb_ = converter_.convert_to_rgb(image, *calibration.intensity_scaling, pool);
    if (calibration.statistics.empty())
      store_statistics(fit_stain_transform(rgb_, settings_, pool.get_main_worker().profiler),
                       calibration);
    return rgb_;
  }

  PreprocessedImage compute_feature_maps(const Grid& grid, Calibration& calibration,
                                         ThreadPool& pool) override {
    const FeatureMap* maps = maps_.resize(kStainMapCount, grid.x.count, grid.y.count);
    separate_stains(rgb_, grid, *load_statistics<StainTransform>(calibration), maps, pool);
    return {grid, maps};
  }

 private:
  const MacenkoSettings& settings_;
  ImageConverter converter_;
  Image rgb_{};
  FeatureMaps maps_;
};

class MacenkoPreprocessor : public BrightfieldPreprocessor {
 public:
  explicit MacenkoPreprocessor(ParamDict& params) {
    constexpr double kStoredOne = 1000;  // the model file stores thousandths
    settings_.stains = read_h_and_e(params);
    settings_.min_tissue_density = params.read_integer("tissue_density", 10, 1000, 60) / kStoredOne;
    const std::vector<int32_t> ranges =
        params.read_integers("least_ranges", 100, 5000, {360, 260, 900});
    for (int map = 0; map < kStainMapCount; ++map)
      settings_.min_ranges[map] = ranges[map] / kStoredOne;
    settings_.min_range_ratio = params.read_integer("least_ratio", 0, 5000, 800) / kStoredOne;
  }

  std::vector<std::string> get_feature_map_names() const override {
    return {"haematoxylin", "eosin", "density"};
  }
  const StainMatrix* get_stain_matrix() const override { return &settings_.stains; }
  std::unique_ptr<PreprocessorState> create_state() const override {
    return std::make_unique<MacenkoState>(settings_);
  }

 private:
  MacenkoSettings settings_;
};

}  // namespace

std::unique_ptr<Preprocessor> read_macenko_stains(ParamDict& params) {
  return std::make_unique<MacenkoPreprocessor>(params);
}

}  // namespace greenseg
