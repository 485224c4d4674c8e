// One channel and one scale for several images, such as the fields of a plate or the planes of a
// stack.
#pragma once

#include "calibration/calibration.h"

namespace greenseg {

// Each image votes for its own channel and scale, weighted by the confidence and, in fluorescence,
// the contrast of its objects.
class SharedCalibrationEstimator {
 public:
  // `table` holds the objects that were detected with `calibration`.
  void add_image(const ImageCalibration& calibration, const MeasurementTable& table,
                 bool is_out_of_focus);

  // Returns the channel with the most weight and the weighted median of its scales. If no image
  // contained an object, the channel is `default_channel` and pixel_nm is 0.
  ImageCalibration estimate_calibration(int default_channel) const;

 private:
  struct Vote {
    int channel;
    double pixel_nm;
    double weight;
    bool is_modality_mismatch;
  };

  std::vector<Vote> votes_;
};

}  // namespace greenseg
