#include "preprocess/fluorescence/global_normalization.h"

#include "preprocess/fluorescence/levels.h"
#include "preprocess/fluorescence/uint16_conversion.h"
#include "preprocess/fluorescence/validation.h"

namespace greenseg {
namespace {

class GlobalNormalizationState : public PreprocessorState {
 public:
  explicit GlobalNormalizationState(const GlobalNormalizationSettings& settings)
      : settings_(settings) {}

  Image load_image(const Image& image, Calibration& calibration, ThreadPool& pool) override {
    if (!calibration.intensity_scaling)
      calibration.intensity_scaling = compute_uint16_scaling(image, calibration.channel);
    gray_ = despeckle_to_uint16(image, calibration.channel, *calibration.intensity_scaling,
                                gray_buffer_.reserve(image.size()), pool);
    return image;
  }

  PreprocessedImage compute_feature_maps(const Grid& grid, Calibration& calibration,
                                         ThreadPool& pool) override {
    const FeatureMap* maps = maps_.resize(3, grid.x.count, grid.y.count);
    std::optional<SignalLevels> levels = load_statistics<SignalLevels>(calibration);
    if (levels && std::min(levels->range, levels->noise) < 1) {
      throw std::invalid_argument("the calibration has range " + std::to_string(levels->range) +
                                  " and noise " + std::to_string(levels->noise) +
                                  ", expected both to be positive");
    }
    const bool has_signal = normalizer_.compute_maps(gray_, grid, settings_, levels, maps, pool);
    store_statistics(*levels, calibration);
    return {grid, maps, !has_signal};
  }

 private:
  const GlobalNormalizationSettings& settings_;
  ScratchBuffer<uint16_t> gray_buffer_;
  GrayImage gray_{};
  GlobalFluorescenceNormalizer normalizer_;
  FeatureMaps maps_;
};

class GlobalNormalization : public FluorescencePreprocessor {
 public:
  explicit GlobalNormalization(ParamDict& params)
      : settings_{1 << params.read_integer("background_level", 0, 5, 2),
                  params.read_integer("least_range", 1, 65535, 6),
                  params.read_integer("least_signal_to_noise", 0, 100'000, 4000)} {}

  std::vector<std::string> get_feature_map_names() const override {
    return {"log brightness", "signal to noise", "brightness"};
  }
  int get_receptive_field_radius() const override {
    return kGlobalBackgroundRadiusBlocks * get_alignment();
  }
  bool needs_full_image(const Calibration& calibration) const override {
    return calibration.statistics.empty();
  }
  int get_alignment() const override { return get_coarse_block_size(settings_); }
  std::unique_ptr<PreprocessorState> create_state() const override {
    return std::make_unique<GlobalNormalizationState>(settings_);
  }

 private:
  GlobalNormalizationSettings settings_;
};

}  // namespace

std::unique_ptr<Preprocessor> read_global_fluorescence(ParamDict& params) {
  return std::make_unique<GlobalNormalization>(params);
}

}  // namespace greenseg
