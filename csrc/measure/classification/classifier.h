// Classifies nuclei in two stages: from their appearance, and then with the context of their
// neighbors.
#pragma once

#include "measure/classification/neighbors.h"
#include "measure/label_rasterizer.h"

namespace greenseg {

// The classifier's parameters, which are immutable and belong to a model.
struct ClassifierModel {
  explicit ClassifierModel(ParamDict& params);

  std::vector<std::string> names;
  int neighbor_radius_px;  // The unit is working pixels.
  Graph appearance_stage;  // It maps appearance features to one score per class.
  // It maps the appearance features, those scores and the neighbor features to the final scores.
  Graph context_stage;
};

struct Appearances {
  std::vector<Pose> poses;
  std::vector<int8_t> features;  // Each nucleus has a row of kAppearanceFeatureCount values.
};

// Holds one session's scratch memory.
class Classifier {
 public:
  // Computes the appearance features of the last rasterized objects.
  const Appearances& compute_appearances(const ClassFeatureMaps& feature_maps, const Image& image,
                                         const uint32_t* labels, const LabelRasterizer& rasterizer,
                                         const MeasurementTable& table, ThreadPool& thread_pool);

  // Adds the columns "class" and "class_probability" for the objects of the last
  // compute_appearances() call.
  void classify_nuclei(const ClassifierModel& classes, MeasurementTable& table,
                       ThreadPool& thread_pool);

 private:
  // Runs `graph` on the horizontal concatenation of `feature_matrices`, and returns one row of
  // scores per nucleus.
  std::vector<int8_t> compute_scores(const Graph& graph,
                                     std::vector<const std::vector<int8_t>*> feature_matrices,
                                     ThreadPool& thread_pool);

  ContextIntegralImage context_;
  Appearances appearances_;
  std::vector<FeatureTable> tables_;
};

}  // namespace greenseg
