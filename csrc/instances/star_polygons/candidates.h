// Candidate nuclei are basins and unions of basins, with features from which a graph scores them.
#pragma once

#include "instances/star_polygons/settings.h"
#include "instances/watershed.h"

namespace greenseg {

constexpr int kMaxBasinCount = 8;

// The ellipse that has a region's moments: center + matrix * (unit vector), in working pixels.
struct Ellipse {
  // The anchor is a pixel of the region. The center is relative to it, so it does not depend on the
  // tile.
  int anchor_y, anchor_x;
  double y, x, yy, xx, xy;
  double radius;  // This is the radius of the disk with the same area.
};

struct Candidate {
  int basins[kMaxBasinCount];
  int basin_count;
  Ellipse ellipse;
  int edge_level;  // The initial outline follows this foreground level.
  int8_t features[kRegionFeatureCount];
  int score;
};

// Appends the candidates of the component that `watershed` last flooded. They refer to basin i as
// first_basin + i.
void generate_candidates(const Watershed& watershed, int first_basin,
                         const OutlineSettings& settings, std::vector<Candidate>& candidates,
                         Profiler& profiler);

// Greedily selects candidates that share no basin and score at least `min_score`, in order of
// descending score and then ascending index. Returns for each basin the index of its selected
// candidate, or -1.
std::vector<int> suppress_non_maxima(const std::vector<Candidate>& candidates, int basin_count,
                                     int min_score);

// Keeps the candidates that suppress_non_maxima() selects, and those whose score is within
// `max_score_gap` of the candidates that suppressed them.
void prefilter_candidates(std::vector<Candidate>& candidates, int basin_count, int min_score,
                          int max_score_gap);

}  // namespace greenseg
