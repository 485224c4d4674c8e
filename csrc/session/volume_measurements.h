// Accumulates the measurements of a stack's 3D objects, one run of voxels at a time.
#pragma once

#include <cmath>

#include "base/profiler.h"
#include "base/rle_mask.h"
#include "measure/table.h"

namespace greenseg {

class VolumeMeasurements {
 public:
  VolumeMeasurements() = default;
  // `layout` has the size and the channels of every plane.
  VolumeMeasurements(size_t object_count, const Image& layout, int plane_count);

  // The runs of one object must be added in order of z.
  void add_run(int object_index, int z, const Run& run, const Image& plane, Profiler& profiler);

  MeasurementTable make_table(const std::vector<double>& confidences) const;

 private:
  struct Moments {
    int64_t voxel_count = 0;
    double x_sum = 0;
    double y_sum = 0;
    double z_sum = 0;
    int first_z = 0;
    int last_z = 0;
    bool touches_border = false;
  };
  struct Intensity {
    double sum = 0;
    double square_sum = 0;
    double max = -INFINITY;
  };

  Image layout_{};
  int plane_count_ = 0;
  std::vector<Moments> moments_;
  std::vector<Intensity> intensities_;  // Indexed by object, then channel.
};

}  // namespace greenseg
