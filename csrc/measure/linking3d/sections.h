// The 2D objects (sections) in each plane of a stack, their overlaps, and their intensity profiles
// along z.
#pragma once

#include <deque>

#include "base/rle_mask.h"
#include "base/thread_pool.h"
#include "measure/table.h"

namespace greenseg {

constexpr int kProfileRadius = 8;  // A profile extends this many planes in each direction.
// A link spans at most this many planes, so a nucleus may be undetected in two consecutive ones.
constexpr int kMaxLinkDistance = 3;
constexpr int kIntrinsicFeatureCount = 53;
// These are indices into Section::features.
constexpr int kConfidenceFeature = 2;
constexpr int kContrastToNoiseFeature = 50;

struct Section {
  struct ShortRun {
    uint16_t y, begin, end;  // Coordinates are relative to the section's box.
  };

  int z, area;
  Box box;
  double y, x;     // This is the centroid.
  float contrast;  // This is the maximum contrast with the background in this or an adjacent plane.
  std::vector<ShortRun> runs;
  std::array<int8_t, kIntrinsicFeatureCount> features;
};

// Two sections that may belong to one nucleus. `first` lies in the earlier plane.
struct Overlap {
  int first, second, overlap_area;
};

// Accumulates sections plane by plane. The only pixel data it retains are downsampled copies of the
// last few planes.
class SectionStack {
 public:
  SectionStack(int plane_count, double diameter_px)
      : plane_count_(plane_count), diameter_px_(diameter_px) {}

  // Adds the next plane, which must be unsmoothed. `table` lists its objects, and `get_runs(row)`
  // returns the mask of each.
  void add_plane(const Image& plane, int channel, const MeasurementTable& table,
                 const std::function<const RleMask&(size_t)>& get_runs, Profiler& profiler);

  int plane_count() const { return plane_count_; }
  double diameter_px() const { return diameter_px_; }

  // These are complete after the last plane has been added.
  std::deque<Section> sections;
  std::vector<Overlap> overlaps;

 private:
  struct LabeledRun {
    Run run;
    int section;
  };

  void find_overlaps(std::vector<LabeledRun> labeled_runs);
  void compute_profile_features(Section& section, Profiler& profiler) const;

  int plane_count_;
  int added_plane_count_ = 0;
  int block_size_ = 1;
  int column_count_ = 0;
  int row_count_ = 0;
  double diameter_px_;
  // Each plane is stored as the means of square blocks.
  std::deque<std::vector<float>> recent_block_means_;
  std::deque<std::vector<LabeledRun>> recent_runs_;  // Each plane's runs are in raster order.
  size_t profiled_section_count_ = 0;
};

// Returns approximately 16 * log2(a / b), for positive a and b.
int compute_log_ratio(double a, double b);

}  // namespace greenseg
