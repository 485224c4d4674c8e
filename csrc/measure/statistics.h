// Intensity statistics of one channel within a mask.
#pragma once

#include <string>

#include "base/profiler.h"
#include "base/rle_mask.h"
#include "measure/table.h"

namespace greenseg {

// For an empty mask, all fields except `sum` are NaN. The standard deviation is that of the
// population (divisor n).
struct IntensityStatistics {
  double mean, median, standard_deviation, max, sum;
};

IntensityStatistics compute_intensity_statistics(const RleMask& runs, const Image& image,
                                                 int channel, Profiler& profiler);

// Returns a column for each channel and each of `quantities`, ordered by channel.
std::vector<Column> make_channel_columns(const Image& image,
                                         std::initializer_list<const char*> quantities);

}  // namespace greenseg
