// Assigns objects to annotated regions, and accumulates the statistics of each region.
#pragma once

#include "session/options.h"
#include "session/result.h"

namespace greenseg {

// Returns a result without objects, with its positive rule and zeroed statistics for each region.
Result make_initial_result(const Model& model, const Options& options);

// Adds the objects of `result` to its statistics, adds the column "region" if there are regions,
// and removes the objects whose centroids are excluded, also from `rasterizer` and `labels`.
// `region_masks` is the output of annotations.rasterize_regions().
void assign_regions(const Annotations& annotations, const std::vector<RleMask>& region_masks,
                    Result& result, LabelRasterizer& rasterizer, uint32_t* labels, int label_width);

}  // namespace greenseg
