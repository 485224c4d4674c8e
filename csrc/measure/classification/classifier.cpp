#include "measure/classification/classifier.h"

namespace greenseg {

ClassifierModel::ClassifierModel(ParamDict& params) {
  for (ParamDict& class_params : params.get_sections("named", 2, kMaxClassCount))
    names.push_back(class_params.read_text("name"));
  neighbor_radius_px = params.read_integer("neighbour_reach", 8, 256);
  const int class_count = static_cast<int>(names.size());
  appearance_stage = read_table_graph(params.get_section("alone"), kAppearanceFeatureCount,
                                      class_count, "first class");
  context_stage = read_table_graph(
      params.get_section("together"),
      kAppearanceFeatureCount + class_count + get_neighbor_feature_count(class_count), class_count,
      "second class");
}

const Appearances& Classifier::compute_appearances(const ClassFeatureMaps& feature_maps,
                                                   const Image& image, const uint32_t* labels,
                                                   const LabelRasterizer& rasterizer,
                                                   const MeasurementTable& table,
                                                   ThreadPool& thread_pool) {
  const int count = static_cast<int>(table.get_row_count());
  const int confidence_column = table.find_column("confidence");
  appearances_.poses.resize(count);
  appearances_.features.resize(size_t(count) * kAppearanceFeatureCount);
  if (count == 0) return appearances_;
  Grid grid = feature_maps.grid;
  const int left = crop_axis(grid.x, image.origin_x - grid.x.origin, image.width);
  const int top = crop_axis(grid.y, image.origin_y - grid.y.origin, image.height);
  const Box roi = Box{left, top, grid.x.count, grid.y.count}.expand(kAppearanceRadiusPx);
  context_.compute_totals(
      feature_maps,
      intersect_boxes(roi, {0, 0, feature_maps.maps->width, feature_maps.maps->height}),
      thread_pool);
  const AppearanceInputs inputs{feature_maps, image, labels, context_};
  thread_pool.parallel_for(count, 32, Stage::kClasses, [&](Worker& worker, int begin, int end) {
    for (int i = begin; i < end; ++i) {
      appearances_.poses[i] = compute_appearance_features(
          inputs, rasterizer.get_mask(i), table.get_row(i), table.get_row(i)[confidence_column],
          &appearances_.features[size_t(i) * kAppearanceFeatureCount], worker.profiler);
    }
  });
  return appearances_;
}

std::vector<int8_t> Classifier::compute_scores(
    const Graph& graph, std::vector<const std::vector<int8_t>*> feature_matrices,
    ThreadPool& thread_pool) {
  const size_t count = appearances_.poses.size();
  const size_t class_count = graph.outputs.size();
  std::vector<int8_t> scores(count * class_count);
  if (tables_.size() < static_cast<size_t>(thread_pool.size())) tables_.resize(thread_pool.size());
  thread_pool.parallel_for(
      static_cast<int>(count), kBlockWidth, Stage::kClasses,
      [&](Worker& worker, int begin, int end) {
        FeatureTable& table = tables_[worker.index];
        table.resize(graph.input_count, end - begin);
        int feature = 0;
        for (const std::vector<int8_t>* matrix : feature_matrices) {
          for (size_t width = matrix->size() / count, column_index = 0; column_index < width;
               ++column_index) {
            int8_t* __restrict column = table.get_feature(feature++);
            const int8_t* source = matrix->data() + begin * width + column_index;
            for (int i = 0; i < end - begin; ++i) column[i] = source[i * width];
          }
        }
        const std::vector<FeatureMap>& heads = table.predict(graph, worker, Stage::kClasses);
        for (size_t class_index = 0; class_index < class_count; ++class_index) {
          for (int i = begin; i < end; ++i)
            scores[i * class_count + class_index] = heads[class_index].data[i - begin];
        }
      });
  return scores;
}

void Classifier::classify_nuclei(const ClassifierModel& classes, MeasurementTable& table,
                                 ThreadPool& thread_pool) {
  const int class_count = static_cast<int>(classes.names.size());
  const auto& [poses, appearance_features] = appearances_;
  const std::vector<int8_t> appearance_scores =
      compute_scores(classes.appearance_stage, {&appearance_features}, thread_pool);
  std::vector<int8_t> neighbor_features(poses.size() * get_neighbor_feature_count(class_count));
  compute_neighbor_features({poses.size(), class_count, poses.data(), appearance_features.data(),
                             appearance_scores.data()},
                            classes.neighbor_radius_px, neighbor_features.data(), thread_pool);
  const std::vector<int8_t> scores =
      compute_scores(classes.context_stage,
                     {&appearance_features, &appearance_scores, &neighbor_features}, thread_pool);
  const auto find_best_class = [&](size_t row) {
    const int8_t* row_scores = &scores[row * class_count];
    return std::max_element(row_scores, row_scores + class_count) - row_scores;
  };
  table.add_column({"class"},
                   [&](size_t row) { return static_cast<double>(find_best_class(row)); });
  table.add_column({"class_probability"}, [&](size_t row) {
    double probabilities[kMaxClassCount];
    compute_class_probabilities(&scores[row * class_count], class_count, probabilities);
    return probabilities[find_best_class(row)];
  });
}

}  // namespace greenseg
