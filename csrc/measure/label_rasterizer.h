// Rasterizes instances from the working grid to a label image at the source resolution, and
// measures them.
#pragma once

#include "instances/instance_decoder.h"
#include "measure/measurement.h"
#include "measure/table.h"

namespace greenseg {

class LabelRasterizer {
 public:
  // Writes every element of `labels`, which has the image's size. Each object keeps its largest
  // 4-connected component. Ids start at 1, in raster order of each object's first pixel.
  MeasurementTable rasterize_and_measure(const DecoderState& decoder_state, const Grid& grid,
                                         const MeasurementContext& context,
                                         const Measurements& measurements, uint32_t* labels,
                                         ThreadPool& thread_pool);

  // Labels `objects`, which are already rasterized and disjoint; `labels` must be 0 outside them.
  // Returns the index in `objects` of each table row.
  const std::vector<int>& assign_objects(std::vector<RleMask> objects, uint32_t* labels, int width);

  // Returns the mask of the object in table row `row`.
  const RleMask& get_mask(size_t row) const { return nuclei_[order_[row]].runs; }

  // Removes the objects whose `keep_mask` entry is false from `labels`, and renumbers the rest.
  void filter_objects(const std::vector<bool>& keep_mask, uint32_t* labels, int width);

 private:
  void assign_ids(int count);

  struct Nucleus {
    RleMask runs, discarded_runs;
    uint32_t id;
    int top;  // This is the first row of the mask.
  };
  std::vector<Nucleus> nuclei_;  // It never shrinks, so that the runs' memory is reused.
  std::vector<int> order_;       // These are indices into nuclei_, in order of id.
};

}  // namespace greenseg
