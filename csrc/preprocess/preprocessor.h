// A preprocessor converts the caller's pixels to the feature maps that a model's graphs read.
#pragma once

#include <optional>
#include <stdexcept>

#include "base/grid.h"
#include "base/param_dict.h"
#include "preprocess/convert.h"
#include "preprocess/modality.h"
#include "preprocess/stain_matrix.h"

namespace greenseg {

// The parameters that are estimated once per image. The tiles of a slide and the frames of a stream
// share one calibration.
struct Calibration {
  int channel = -1;
  double pixel_nm = 0;  // the pixel size used for resampling, or 0 if it is not yet known
  std::optional<IntensityScaling> intensity_scaling;
  std::vector<int32_t> statistics;  // in the preprocessor's layout; empty until they are fitted
  const Modality* suspected_modality = nullptr;  // another modality that the image may have
};

// A preprocessor's statistics are a struct of int32_t, which a calibration stores as a flat array.
template <class Statistics>
std::optional<Statistics> load_statistics(const Calibration& calibration) {
  if (calibration.statistics.empty()) return {};
  if (calibration.statistics.size() * sizeof(int32_t) != sizeof(Statistics)) {
    throw std::invalid_argument(
        "the calibration has " + std::to_string(calibration.statistics.size()) +
        " statistics, expected " + std::to_string(sizeof(Statistics) / sizeof(int32_t)) +
        "; it was computed by another preprocessor");
  }
  Statistics statistics;
  std::memcpy(&statistics, calibration.statistics.data(), sizeof statistics);
  return statistics;
}

template <class Statistics>
void store_statistics(const Statistics& statistics, Calibration& calibration) {
  calibration.statistics.resize(sizeof statistics / sizeof(int32_t));
  std::memcpy(calibration.statistics.data(), &statistics, sizeof statistics);
}

struct PreprocessedImage {
  Grid grid;
  const FeatureMap* maps;
  bool is_blank = false;  // the image certainly contains no objects
};

// Owns one session's scratch memory. Both functions use the values that are set in `calibration`,
// and estimate the others.
class PreprocessorState {
 public:
  virtual ~PreprocessorState() = default;

  // Runs the scale-independent steps, and returns the image that measurements are taken from.
  virtual Image load_image(const Image& image, Calibration& calibration, ThreadPool& pool) = 0;

  // Computes the feature maps of the last loaded image, which are valid until the next call. A
  // preprocessor that reads full frames ignores `grid` and returns the grid that it used.
  virtual PreprocessedImage compute_feature_maps(const Grid& grid, Calibration& calibration,
                                                 ThreadPool& pool) = 0;
};

// A preprocessor is immutable, and is part of a model.
class Preprocessor {
 public:
  virtual ~Preprocessor() = default;

  virtual const Modality& get_modality() const = 0;
  virtual std::vector<std::string> get_feature_map_names() const = 0;

  // Returns the distance, in working pixels, beyond which no pixel affects a feature map.
  virtual int get_receptive_field_radius() const { return 0; }
  // Returns whether the calibration lacks the full image's statistics, so that a tile would be
  // normalized by statistics fitted to that tile.
  virtual bool needs_full_image(const Calibration&) const { return false; }
  // Returns the power of two that a grid's origin must be a multiple of.
  virtual int get_alignment() const { return 1; }
  // Returns whether the image is overexposed, as far as that is detectable before segmentation.
  virtual bool is_overexposed(const Image&, const Calibration&, Profiler&) const { return false; }
  // Returns the stains to measure, or null if the modality has none.
  virtual const StainMatrix* get_stain_matrix() const { return nullptr; }

  // Selects the channel if none is set, then throws ModalityMismatchError for an image that would
  // be segmented incorrectly. Training skips this for the crops that it generates.
  virtual void validate_image(const Image& image, Calibration& calibration,
                              Profiler& profiler) const = 0;

  virtual std::unique_ptr<PreprocessorState> create_state() const = 0;
};

}  // namespace greenseg
