// Binds annotations, region statistics and the neighbor features of classification.
#include "bindings/result.h"

namespace greenseg {
namespace {

using namespace py::literals;

constexpr int kMaxNeighborRadius = 256;

// Each entry has the contours' start indices, their corners, and whether the annotation excludes.
Annotations make_annotations(
    const std::vector<std::tuple<Array<uint32_t>, Array<double>, bool>>& entries) {
  std::vector<Annotation> annotations;
  for (const auto& [starts, corners, excludes] : entries) {
    annotations.push_back({{starts.data(), starts.data() + starts.size()},
                           {corners.data(), corners.data() + corners.size()},
                           excludes});
  }
  return Annotations(std::move(annotations));
}

Array<bool> rasterize_mask(const Annotations& annotations, const BoxTuple& box_tuple) {
  const Box box = to_box(box_tuple);
  if (std::min(box.width, box.height) < 0 || int64_t{box.width} * box.height > kMaxPixels) {
    throw std::invalid_argument("the mask's box is " + std::to_string(box.width) + " x " +
                                std::to_string(box.height) + ", expected 0 to " +
                                std::to_string(kMaxPixels) + " pixels");
  }
  Array<bool> mask({box.height, box.width});
  std::fill_n(mask.mutable_data(), mask.size(), false);
  const std::vector<RleMask> region_masks = annotations.rasterize_regions(box);
  for (const Run& run : region_masks[0])
    std::fill_n(mask.mutable_data(run.y - box.y, run.begin - box.x), run.end - run.begin, true);
  return mask;
}

BoxTuple get_bounds_within(const Annotations& annotations, const BoxTuple& box_tuple) {
  const Box box = to_box(box_tuple);
  const RleMask included = annotations.rasterize_regions(box)[0];
  return to_tuple(included.empty() ? Box{box.x, box.y, 0, 0} : compute_bounds(included));
}

// Plain values, so that statistics can be saved and sent to other machines.
using StatisticsState = std::tuple<int64_t, std::optional<int64_t>, std::vector<int64_t>,
                                   std::vector<int64_t>, std::vector<std::pair<int64_t, int64_t>>>;

StatisticsState get_statistics_state(const RegionStatistics& statistics) {
  return {statistics.object_count,
          statistics.tissue_area_px,
          statistics.class_counts,
          statistics.grade_counts,
          {statistics.area_histogram.begin(), statistics.area_histogram.end()}};
}

RegionStatistics restore_statistics(const StatisticsState& state) {
  const auto& [count, tissue_px, classes, grades, areas_px] = state;
  return {count, tissue_px, classes, grades, {areas_px.begin(), areas_px.end()}};
}

Array<int8_t> compute_neighbor_feature_array(const Array<int32_t>& pose_array,
                                             const Array<int8_t>& appearances,
                                             const Array<int8_t>& scores, int radius) {
  const py::ssize_t object_count = pose_array.size() / 4;
  if (scores.ndim() != 2 || scores.shape(0) != object_count || scores.shape(1) > kMaxClassCount ||
      appearances.size() != object_count * kAppearanceFeatureCount) {
    throw std::invalid_argument("poses, appearances and scores have the shapes " +
                                format_shape(pose_array) + ", " + format_shape(appearances) +
                                " and " + format_shape(scores) + ", expected (n, 4), (n, " +
                                std::to_string(kAppearanceFeatureCount) + ") and (n, at most " +
                                std::to_string(kMaxClassCount) + ")");
  }
  if (radius < 1 || radius > kMaxNeighborRadius) {
    throw std::invalid_argument("the neighbor radius is " + std::to_string(radius) +
                                ", expected 1 to " + std::to_string(kMaxNeighborRadius));
  }
  const int class_count = static_cast<int>(scores.shape(1));
  std::vector<Pose> poses;
  for (py::ssize_t i = 0; i < object_count; ++i) {
    const int32_t* row = pose_array.data() + 4 * i;
    poses.push_back({row[0], row[1], row[2], row[3]});
  }
  Array<int8_t> features({object_count, py::ssize_t{get_neighbor_feature_count(class_count)}});
  SingleThreadPool single_thread;
  compute_neighbor_features(
      {poses.size(), class_count, poses.data(), appearances.data(), scores.data()}, radius,
      features.mutable_data(), single_thread.pool);
  return features;
}

}  // namespace

void bind_counting(py::module_& module) {
  module.attr("MAX_CLASS_COUNT") = kMaxClassCount;
  module.def("compute_neighbor_features", compute_neighbor_feature_array);
  py::class_<Annotations, std::shared_ptr<Annotations>>(module, "Annotations")
      .def(py::init(&make_annotations), "entries"_a)
      .def("rasterize_mask", rasterize_mask, "box"_a)
      .def("get_bounds_within", get_bounds_within, "box"_a);
  py::class_<RegionStatistics>(module, "RegionStatistics")
      .def(py::init(&restore_statistics), "state"_a)
      .def("get_state", get_statistics_state)
      .def(py::pickle(&get_statistics_state, &restore_statistics))
      .def(
          "add", [](RegionStatistics& total, const RegionStatistics& other) { total += other; },
          "other"_a)
      .def_readonly("count", &RegionStatistics::object_count)
      .def_readonly("tissue_area_px", &RegionStatistics::tissue_area_px)
      .def_readonly("classes", &RegionStatistics::class_counts)
      .def_readonly("grades", &RegionStatistics::grade_counts)
      .def("compute_median_area_px", &RegionStatistics::compute_median_area_px)
      .def("compute_tissue_area_mm2", &RegionStatistics::compute_tissue_area_mm2, "pixel_size_um"_a)
      .def("compute_density_per_mm2", &RegionStatistics::compute_density_per_mm2, "object_count"_a,
           "pixel_size_um"_a)
      .def("compute_positive_percent", &RegionStatistics::compute_positive_percent)
      .def("compute_h_score", &RegionStatistics::compute_h_score);
}

}  // namespace greenseg
