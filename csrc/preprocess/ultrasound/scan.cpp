#include "preprocess/ultrasound/scan.h"

#include <cmath>
#include <cstdlib>

#include "preprocess/resample.h"
#include "preprocess/ultrasound/scan_area.h"
#include "preprocess/ultrasound/validation.h"
#include "preprocess/ultrasound/wavelet.h"

namespace greenseg {
namespace {

constexpr double kLevelsPerDeviation = 32;
constexpr double kMinContrast = 2;
constexpr int kPositionMapCount = 3;

// Writes `values` to `map` with zero mean and unit variance. Returns their standard deviation.
double standardize_values(const std::vector<float>& values, const FeatureMap& map) {
  double sum = 0;
  double sum_of_squares = 0;
  for (const float value : values) {
    sum += value;
    sum_of_squares += double{value} * value;
  }
  const double count = static_cast<double>(values.size());
  const double mean = sum / count;
  const double deviation = std::sqrt(std::max(sum_of_squares / count - mean * mean, 0.0));
  const auto gain = static_cast<float>(kLevelsPerDeviation / std::max(deviation, 0.01));
  const auto bias = static_cast<float>(128.5 - mean * gain);
  const float* __restrict source = values.data();
  int8_t* __restrict out = map.data;
  for (size_t i = 0, size = values.size(); i < size; ++i) {
    out[i] = static_cast<int8_t>(static_cast<int>(std::clamp(source[i] * gain + bias, 0.f, 255.f)) -
                                 128);
  }
  return deviation;
}

// Writes the row, the column and the distance from the center, each scaled to the int8 range.
void write_position_maps(const FeatureMap* maps) {
  const int side = maps->width;
  for (int y = 0; y < side; ++y) {
    std::fill_n(maps[0].get_row(y), side, y * 256 / side - 128);
    int8_t* column = maps[1].get_row(y);
    int8_t* distance = maps[2].get_row(y);
    const float dy = y - side / 2.f;
    const float gain = 255 * std::sqrt(2.f) / side;
    for (int x = 0; x < side; ++x) {
      const float dx = x - side / 2.f;
      column[x] = y == 0 ? static_cast<int8_t>(x * 256 / side - 128) : maps[1].data[x];
      distance[x] =
          static_cast<int8_t>(static_cast<int>(std::sqrt(dy * dy + dx * dx) * gain) - 128);
    }
  }
}

class UltrasoundPreprocessor : public Preprocessor {
 public:
  explicit UltrasoundPreprocessor(ParamDict& params)
      : side_px(params.read_integer("side", 16, 512, 128)),
        crop_to_scan_area(params.read_flag("scan_area", true)),
        use_wavelets(params.read_flag("wavelets", false)) {}

  const Modality& get_modality() const override { return kUltrasound; }
  std::vector<std::string> get_feature_map_names() const override {
    std::vector<std::string> names{"echo", "speckle"};
    if (use_wavelets) {
      names.clear();
      for (const char* band : {"LL2", "LH2", "HL2", "HH2", "LH1", "HL1", "HH1"})
        names.push_back(std::string("subband ") + band);
    }
    names.insert(names.end(), {"row", "column", "distance from the centre"});
    return names;
  }
  void validate_image(const Image& image, Calibration&, Profiler& profiler) const override {
    validate_ultrasound_frame(image, profiler);
  }
  std::unique_ptr<PreprocessorState> create_state() const override;

  const int side_px;             // the frame is resized to a square of this many working pixels
  const bool crop_to_scan_area;  // removes the margins before resizing
  const bool use_wavelets;       // seven subbands replace the echo and speckle maps
};

class UltrasoundState : public PreprocessorState {
 public:
  explicit UltrasoundState(const UltrasoundPreprocessor& preprocessor)
      : preprocessor_(preprocessor),
        map_count_(static_cast<int>(preprocessor.get_feature_map_names().size())) {}

  Image load_image(const Image& image, Calibration& calibration, ThreadPool& pool) override {
    if (!calibration.intensity_scaling)
      calibration.intensity_scaling = compute_uint8_scaling(image);
    gray_ = converter_.convert_to_gray(image, *calibration.intensity_scaling, pool);
    return {reinterpret_cast<const uint8_t*>(gray_.data),
            gray_.width,
            gray_.height,
            ptrdiff_t{2} * gray_.width,
            SampleType::kUint16,
            1,
            1};
  }

  PreprocessedImage compute_feature_maps(const Grid&, Calibration&, ThreadPool& pool) override {
    const Box area = preprocessor_.crop_to_scan_area
                         ? find_scan_area(gray_, pool.get_main_worker().profiler)
                         : Box{0, 0, gray_.width, gray_.height};
    const FeatureMap* maps = maps_.resize(map_count_, preprocessor_.side_px, preprocessor_.side_px);
    return {make_stretched_grid(area, preprocessor_.side_px), maps, !fill_maps(area, maps, pool)};
  }

 private:
  // Returns false if the frame has no contrast, and therefore no objects.
  bool fill_maps(Box area, const FeatureMap* maps, ThreadPool& pool);

  const UltrasoundPreprocessor& preprocessor_;
  const int map_count_;
  ImageConverter converter_;
  GrayImage gray_{};
  ScratchBuffer<int32_t> resampled_;
  ScratchBuffer<uint16_t> scan_, speckle_;
  FeatureMaps maps_;
};

std::unique_ptr<PreprocessorState> UltrasoundPreprocessor::create_state() const {
  return std::make_unique<UltrasoundState>(*this);
}

bool UltrasoundState::fill_maps(Box area, const FeatureMap* maps, ThreadPool& pool) {
  Profiler& profiler = pool.get_main_worker().profiler;
  const Grid grid = make_stretched_grid({0, 0, area.width, area.height}, preprocessor_.side_px);
  uint16_t* scan = scan_.reserve(static_cast<size_t>(area.width) * area.height);
  for (int y = 0; y < area.height; ++y)
    std::copy_n(gray_.get_row(area.y + y) + area.x, area.width, scan + ptrdiff_t{y} * area.width);
  const GrayImage frame{scan, area.width, area.height};
  int32_t* resampled = resampled_.reserve(grid.size());
  const auto resize_image = [&](GrayImage source) {
    resample_gray(source, grid, resampled, pool);
    profiler.enter_stage(Stage::kNormalize);
    std::vector<float> levels(grid.size());
    for (size_t i = 0; i < levels.size(); ++i) levels[i] = resampled[i] * (1.f / kWeightOne);
    return levels;
  };
  const std::vector<float> echo = resize_image(frame);
  const double contrast = standardize_values(echo, maps[0]);
  if (preprocessor_.use_wavelets) {
    const FeatureMap* next_map = maps;
    for_each_subband(echo, preprocessor_.side_px, profiler, [&](const std::vector<float>& band) {
      standardize_values(band, *next_map++);
    });
  } else {
    // Averaging would remove the speckle, so its amplitude is taken first, from row differences.
    const size_t pixel_count = static_cast<size_t>(frame.width) * frame.height;
    uint16_t* speckle = speckle_.reserve(pixel_count);
    std::fill_n(speckle, frame.width, 0);
    for (size_t i = frame.width; i < pixel_count; ++i) {
      speckle[i] = static_cast<uint16_t>(
          std::min(std::abs(frame.data[i] - frame.data[i - frame.width]), 40));
    }
    profiler.add_ops(OpCount{3, 6} * pixel_count);
    standardize_values(resize_image({speckle, frame.width, frame.height}), maps[1]);
  }
  const int content_map_count = map_count_ - kPositionMapCount;
  write_position_maps(maps + content_map_count);
  profiler.add_ops(OpCount{2, 9, 8} * (grid.size() * (content_map_count + 1)));
  return contrast >= kMinContrast;
}

}  // namespace

std::unique_ptr<Preprocessor> read_ultrasound(ParamDict& params) {
  return std::make_unique<UltrasoundPreprocessor>(params);
}

}  // namespace greenseg
