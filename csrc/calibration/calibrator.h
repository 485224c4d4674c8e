// Calibrates an image: validates it, selects its channel, loads it into the preprocessor and
// estimates its scale.
#pragma once

#include "calibration/stream_calibration.h"

namespace greenseg {

struct CalibratedImage {
  ImageCalibration calibration;
  Image image;  // The pixels to measure. They are valid until the preprocessor loads another image.
};

class Calibrator {
 public:
  Calibrator(const Model& model, PreprocessorState& preprocessor)
      : model_(model), preprocessor_(preprocessor), scale_search_(model, preprocessor) {}

  // `stream` is null unless the image is a frame of a stream. Throws ModalityMismatchError unless
  // options.force is set.
  CalibratedImage calibrate_image(const Image& image, const CalibrationOptions& options,
                                  StreamCalibration* stream, ThreadPool& thread_pool);

  // Adds the global statistics that some preprocessors fit only when they compute feature maps.
  // `calibrated` is the output of the latest calibrate_image call.
  void fit_statistics(CalibratedImage& calibrated_image, ThreadPool& thread_pool);

  // Loads a slide's tile with the slide's calibration, without validation or estimation.
  CalibratedImage load_tile(const Image& image, const ImageCalibration& slide_calibration,
                            ThreadPool& thread_pool);

 private:
  void validate_image(const Image& image, bool force, const StreamCalibration* stream,
                      ImageCalibration& calibration, Profiler& profiler) const;

  const Model& model_;
  PreprocessorState& preprocessor_;
  ScaleSearch scale_search_;
};

}  // namespace greenseg
