// A nucleus as a star-convex polygon, with one radius along each of the rays from its center.
//
// The rays are equally spaced in the coordinate frame of the candidate's ellipse, and distances
// along them are measured in steps that grow with its size. This normalizes elongation and size for
// the ray graph, which moves each vertex to the boundary.
#pragma once

#include "base/rasterization.h"
#include "engine/feature_table.h"
#include "instances/star_polygons/candidates.h"

namespace greenseg {

// Each outline's rays occupy kRayLanes table entries. They are padded circularly, so that adjacent
// rays are at constant offsets.
constexpr int kRayLanes = kRayCount + 2 * kRayPadding;

// Lengths are in 1/256 working pixel, and radii in 1/256 step.
struct Outline {
  Candidate* candidate;
  int first_id;  // This is the id in InterleavedMaps::basin_ids of the candidate's basin index 0.
  int center_y, center_x;
  int step_y[kRayCount], step_x[kRayCount];
  int radii[kRayCount];
  int ellipse_radius;

  int get_y(int ray, int radius) const { return center_y + (step_y[ray] * radius >> 8); }
  int get_x(int ray, int radius) const { return center_x + (step_x[ray] * radius >> 8); }
};

// Sets `runs` to the image pixels whose centers lie inside `outline`.
void rasterize_outline(const Outline& outline, const Grid& grid, const Image& image, RleMask& runs);

// Initializes each vertex at the boundary of the candidate's foreground.
void initialize_outline(const InterleavedMaps& maps, Outline& outline, Worker& worker);

// Writes the ray graph's input, which samples the maps on both sides of each vertex.
void compute_ray_features(const InterleavedMaps& maps, const Outline* outlines, int count,
                          FeatureTable& ray_features, Worker& worker);

// Moves the vertices by the ray graph's first output, whose unit is 1/32 step.
void move_vertices(const InterleavedMaps& maps, const FeatureMap& displacements, Outline* outlines,
                   int count, Profiler& profiler);

// Writes the instance scorer's input: each candidate's region features, and summary statistics of
// its ray features and of the ray graph's predictions.
void compute_outline_features(const FeatureTable& ray_features,
                              const std::vector<FeatureMap>& predictions, const Outline* outlines,
                              int count, FeatureTable& outline_features, Profiler& profiler);

}  // namespace greenseg
