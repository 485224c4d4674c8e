// Expands each nucleus by a ring of cytoplasm. A pixel is assigned to the nearest nucleus within
// the ring width, by the distance between pixel centers; ties go to the lower id.
#pragma once

#include "measure/label_rasterizer.h"

namespace greenseg {

constexpr double kMaxRingWidthPx = 100;

class CellExpander {
 public:
  // Adds the ring columns to `table` for the last rasterized objects. Returns each object's cell,
  // which is the 4-connected union of its nucleus and its ring.
  std::vector<RleMask> expand_nuclei(const LabelRasterizer& rasterizer,
                                     const MeasurementContext& context, double width_px,
                                     const Measurement& intensity, MeasurementTable& table,
                                     ThreadPool& thread_pool);

 private:
  ScratchBuffer<int16_t> squared_distances_;
  ScratchBuffer<uint32_t> nearest_labels_;
};

}  // namespace greenseg
