#include "preprocess/fluorescence/local_normalization.h"

#include "preprocess/fluorescence/local_feature_maps.h"
#include "preprocess/fluorescence/validation.h"

namespace greenseg {
namespace {

class LocalNormalizationState : public PreprocessorState {
 public:
  Image load_image(const Image& image, Calibration& calibration, ThreadPool& pool) override {
    normalizer_.load_channel(image, calibration.channel, pool);
    return image;
  }

  PreprocessedImage compute_feature_maps(const Grid& grid, Calibration&,
                                         ThreadPool& pool) override {
    const FeatureMap* maps = maps_.resize(kLocalFluorescenceMapCount, grid.x.count, grid.y.count);
    normalizer_.compute_maps(grid, maps, pool);
    return {grid, maps};
  }

 private:
  LocalFluorescenceNormalizer normalizer_;
  FeatureMaps maps_;
};

class LocalNormalization : public FluorescencePreprocessor {
 public:
  std::vector<std::string> get_feature_map_names() const override {
    return {"log brightness", "signal to noise", "brightness", "peak against its neighbours",
            "peak against the grain"};
  }
  int get_receptive_field_radius() const override { return kLocalFluorescenceRadius; }
  int get_alignment() const override { return kCoarseBlockSize; }
  std::unique_ptr<PreprocessorState> create_state() const override {
    return std::make_unique<LocalNormalizationState>();
  }
};

}  // namespace

std::unique_ptr<Preprocessor> read_local_fluorescence(ParamDict&) {
  return std::make_unique<LocalNormalization>();
}

}  // namespace greenseg
