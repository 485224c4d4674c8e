// Estimates the scale of an image. A small forest, the scale estimator, builds a histogram over
// every octave of the model's range. The full model is then evaluated on a few crops, at and around
// the histogram's peak.
#pragma once

#include <map>

#include "calibration/scale_evaluation.h"
#include "calibration/scale_histogram.h"

namespace greenseg {

struct ScaleEstimate {
  double pixel_nm = 0;
  bool has_detections = true;  // the estimate is based on nuclei, not on the prior
  bool is_ambiguous = false;   // distant scales have similar support
  PosteriorPeak histogram_peak{};
};

class ScaleSearch {
 public:
  ScaleSearch(const Model& model, PreprocessorState& preprocessor_state)
      : model_(model), mosaic_(model, preprocessor_state), evaluator_(model) {}

  // `image` must be the one that the preprocessor loaded last. A model without a scale estimator
  // uses the prior. The `previous` frame's estimate is returned without running the full model if
  // this frame has a similar histogram peak.
  ScaleEstimate estimate_scale(const Image& image, const CalibrationOptions& options,
                               const Calibration& calibration,
                               const std::optional<ScaleEstimate>& previous, ThreadPool& pool);

 private:
  ScaleHistogram build_histogram(const Image& image, const Calibration& calibration,
                                 ThreadPool& pool);
  // Evaluates the model at `log_scale`, on up to `crop_count` crops selected for
  // `anchor_log_scale`.
  ScaleEvaluation evaluate_scale(double log_scale, double anchor_log_scale, size_t crop_count,
                                 const Image& image, const Calibration& calibration,
                                 ThreadPool& pool);

  const Model& model_;
  CropMosaic mosaic_;
  GraphRunner runner_;
  ScaleEvaluator evaluator_;
  std::map<int, std::vector<CropProposal>> proposals_by_octave_;
};

}  // namespace greenseg
