// The calibration that a stream keeps between frames, so that its results are stable.
#pragma once

#include <functional>
#include <tuple>

#include "calibration/calibration.h"
#include "calibration/scale_search.h"

namespace greenseg {

// Caches the scale and the channel. The scale is estimated again periodically and is replaced only
// if the new estimate clearly differs, so a bad first frame cannot affect all later frames.
class StreamCalibration {
 public:
  // The argument is the previous estimate, which may be reused if the scale estimator agrees.
  using EstimateScale = std::function<ScaleEstimate(const std::optional<ScaleEstimate>&)>;

  void reset() { *this = {}; }

  // Resets the cache if the frame's size, sample layout, channel or pixel size has changed.
  void begin_frame(const Image& image, const CalibrationOptions& options);

  // Returns the scale of the current frame. Calls `estimate_scale` only if an estimate is due.
  ScaleEstimate update_scale(const EstimateScale& estimate_scale);

  // Caches the frame's channel if the frame passed validation and contained objects.
  void end_frame(const ImageCalibration& calibration, size_t object_count);

  std::optional<int> get_channel() const { return channel_; }

 private:
  using FrameKey = std::tuple<int, int, SampleType, int, std::optional<int>, std::optional<double>>;

  void merge_estimate(const ScaleEstimate& estimate);

  FrameKey frame_key_{};
  std::optional<int> channel_;
  std::optional<ScaleEstimate> scale_;
  std::optional<ScaleEstimate> latest_estimate_;
  int frames_since_estimate_ = 0;
  int estimates_since_full_search_ = 0;
};

}  // namespace greenseg
