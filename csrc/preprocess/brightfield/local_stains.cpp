#include "preprocess/brightfield/local_stains.h"

#include "preprocess/brightfield/local_feature_maps.h"
#include "preprocess/brightfield/validation.h"

namespace greenseg {
namespace {

class LocalStainState : public PreprocessorState {
 public:
  explicit LocalStainState(const LocalStainSettings& settings) : settings_(settings) {}

  Image load_image(const Image& image, Calibration& calibration, ThreadPool& pool) override {
    if (!calibration.intensity_scaling)
      calibration.intensity_scaling = compute_uint8_scaling(image);
    rgb_ = converter_.convert_to_rgb(image, *calibration.intensity_scaling, pool);
    return rgb_;
  }

  PreprocessedImage compute_feature_maps(const Grid& grid, Calibration&,
                                         ThreadPool& pool) override {
    const FeatureMap* maps = maps_.resize(kLocalStainMapCount, grid.x.count, grid.y.count);
    normalizer_.compute_maps(rgb_, grid, settings_, maps, pool);
    return {grid, maps};
  }

 private:
  const LocalStainSettings& settings_;
  ImageConverter converter_;
  Image rgb_{};
  LocalStainNormalizer normalizer_;
  FeatureMaps maps_;
};

class LocalStainPreprocessor : public BrightfieldPreprocessor {
 public:
  LocalStainPreprocessor(ParamDict& params, StainMatrix stains)
      : settings_{stains, params.read_integer("least_darkness", 100, 5000, 150)} {}

  std::vector<std::string> get_feature_map_names() const override {
    return make_map_names("eosin");
  }
  int get_receptive_field_radius() const override { return kLocalStainRadius; }
  int get_alignment() const override { return kStainBlockSize; }
  const StainMatrix* get_stain_matrix() const override { return &settings_.stains; }
  std::unique_ptr<PreprocessorState> create_state() const override {
    return std::make_unique<LocalStainState>(settings_);
  }

 protected:
  static std::vector<std::string> make_map_names(const char* second_stain_name) {
    return {"haematoxylin",     second_stain_name, "density", "relative haematoxylin",
            "relative density", "foreign tint",    "shade"};
  }

 private:
  LocalStainSettings settings_;
};

class LocalImmunostainPreprocessor : public LocalStainPreprocessor {
 public:
  using LocalStainPreprocessor::LocalStainPreprocessor;

  const Modality& get_modality() const override { return kImmunostain; }
  std::vector<std::string> get_feature_map_names() const override { return make_map_names("DAB"); }
};

}  // namespace

std::unique_ptr<Preprocessor> read_local_stains(ParamDict& params) {
  return std::make_unique<LocalStainPreprocessor>(params, read_h_and_e(params));
}

std::unique_ptr<Preprocessor> read_local_immunostains(ParamDict& params) {
  return std::make_unique<LocalImmunostainPreprocessor>(params, read_hematoxylin_and_dab(params));
}

}  // namespace greenseg
