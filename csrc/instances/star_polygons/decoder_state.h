// Decodes the pixel graph's maps to outlines: watershed, candidate generation, ray refinement and
// instance scoring. Components are independent, so a component yields the same nuclei in any tile
// that contains it.
#pragma once

#include "instances/instance_decoder.h"
#include "instances/star_polygons/rays.h"

namespace greenseg {

// Receives the input of each graph before the graph runs. Training collects its samples this way.
struct FeatureObserver {
  virtual ~FeatureObserver() = default;
  virtual void record_region_features(const std::vector<Candidate>&, int first_id) = 0;
  virtual void record_ray_features(int round, const Outline*, int count, const FeatureTable&) = 0;
  virtual void record_outline_features(const Outline*, int count, const FeatureTable&) = 0;
};

class OutlineDecoderState : public DecoderState {
 public:
  // An observer requires a thread pool of size 1.
  explicit OutlineDecoderState(const OutlineSettings& settings, FeatureObserver* observer = nullptr)
      : settings_(settings), observer_(observer) {}

  // Where outlines overlap, the higher score has priority.
  FeatureMap decode_instances(const FeatureMap* maps, ThreadPool& thread_pool) override;
  int get_instance_count() const override { return static_cast<int>(selected_.size()); }
  int get_min_visible_percent() const override { return settings_.min_visible_percent; }
  double compute_confidence(int instance_index) const override {
    return compute_sigmoid(selected_[instance_index]->candidate->score / double{kLogitScale});
  }
  void rasterize_instance(int instance_index, const Grid& grid, const Image& image,
                          RleMask& runs) const override {
    rasterize_outline(*selected_[instance_index], grid, image, runs);
  }

  const InterleavedMaps& interleaved_maps() const { return interleaved_maps_; }

 private:
  // Consecutive components whose candidates are scored in one table.
  struct Batch {
    int first_component, end_component;
    // This is the pixel count of all earlier batches, an upper bound on their basin count.
    int first_id;
    int basin_count = 0;
    std::vector<Candidate> candidates;
  };
  struct alignas(64) Scratch {
    Watershed watershed;
    FeatureTable region_features, ray_features, outline_features;
  };

  void make_batches();
  void generate_batch_candidates(Batch& batch, Worker& worker);
  void refine_outlines(Outline* outlines, int count, Worker& worker);

  const OutlineSettings& settings_;
  FeatureObserver* observer_;
  InterleavedMaps interleaved_maps_;
  std::vector<Scratch> scratch_;
  std::vector<Batch> batches_;
  std::vector<Outline> outlines_;
  std::vector<const Outline*> selected_;
};

}  // namespace greenseg
