#include "session/stack.h"

#include "base/number_formatting.h"
#include "session/plane_smoother.h"
#include "session/region_counting.h"
#include "session/stack_calibration.h"

namespace greenseg {
namespace {

struct PlaneFocus {
  double confidence_sum;  // Of the plane's objects.
  FocusMeasure focus;
};

void check_stack_options(const Model& model, int plane_count, const Options& options) {
  check_options(model, options);
  if (!model.linker)
    throw std::invalid_argument("this model has no linking stage, which a stack requires");
  if (plane_count < 2) {
    throw std::invalid_argument("the stack's plane count is " + std::to_string(plane_count) +
                                ", expected at least 2 planes");
  }
  if (options.classes)
    throw std::invalid_argument("classes is set, expected it unset: a stack does not support it");
  if (options.ring_px > 0) {
    throw std::invalid_argument("the ring is " + format_number(options.ring_px) +
                                " px wide, expected 0: a stack does not support rings");
  }
  if (!options.annotations->empty())
    throw std::invalid_argument("regions is set, expected it unset: a stack does not support it");
}

std::string format_layout(const Image& plane) {
  return std::to_string(plane.width) + " x " + std::to_string(plane.height) + " x " +
         std::to_string(plane.channel_count) + " samples of " +
         std::to_string(8 * static_cast<int>(plane.sample_type)) + " bits";
}

double sum_confidences(const MeasurementTable& table) {
  const int confidence_index = table.find_column("confidence");
  double sum = 0;
  for (size_t row = 0; row < table.get_row_count(); ++row)
    sum += table.get_row(row)[confidence_index];
  return sum;
}

// Combines the planes with the most confident objects, because the planes above and below the
// specimen are blurred in every stack.
FocusMeasure combine_clearest_planes(std::vector<PlaneFocus> planes) {
  std::stable_sort(planes.begin(), planes.end(), [](const PlaneFocus& a, const PlaneFocus& b) {
    return a.confidence_sum > b.confidence_sum;
  });
  planes.resize(std::min<size_t>(planes.size(), kEvaluatedPlaneCount));
  FocusMeasure focus;
  for (const PlaneFocus& plane : planes) focus += plane.focus;
  return focus;
}

// Removes each object that others cover completely, since it would have an id but no voxel.
void remove_occluded_objects(LinkResult& link_result, const SectionStack& sections,
                             const Image& layout) {
  std::vector<bool> is_visible(link_result.confidences.size());
  std::vector<uint32_t> labels(layout.size());
  for (size_t i = 0; i < link_result.slices.size(); ++i) {
    const Slice& slice = link_result.slices[i];
    if (i > 0 && slice.z != link_result.slices[i - 1].z) std::fill(labels.begin(), labels.end(), 0);
    const RleMask visible_mask = rasterize_slice(slice, sections.sections[slice.section], 1,
                                                 labels.data(), layout.width, layout.height);
    if (!visible_mask.empty()) is_visible[slice.object_index] = true;
  }
  LinkResult visible;
  std::vector<int> new_indices;
  for (size_t index = 0; index < is_visible.size(); ++index) {
    new_indices.push_back(static_cast<int>(visible.confidences.size()));
    if (is_visible[index]) visible.confidences.push_back(link_result.confidences[index]);
  }
  for (const Slice& slice : link_result.slices) {
    if (is_visible[slice.object_index])
      visible.slices.push_back(
          {slice.z, slice.section, slice.scale, new_indices[slice.object_index]});
  }
  link_result = std::move(visible);
}

}  // namespace

Stack::Stack(Session& session, const ImageReader& read_plane, int plane_count,
             const Options& options)
    : plane_count_(plane_count), kernels_(session.kernels()) {
  const Model& model = session.model();
  check_stack_options(model, plane_count, options);
  const ImageReader read_checked_plane = [&](int z) {
    const Image plane = read_plane(z);
    check_image(plane);
    if (layout_.width == 0) {
      layout_ = plane;
      layout_.pixels = nullptr;
    }
    check_plane(plane);
    return plane;
  };
  const StackCalibration calibrated =
      calibrate_stack(session, read_checked_plane, plane_count, options);
  result_ = make_initial_result(model, options);
  result_.calibration = calibrated.calibration;
  result_.cost = calibrated.cost;
  result_.energy = calibrated.energy;
  sections_.emplace(plane_count, calibrated.diameter_px);
  detect_sections(session, read_checked_plane, options);
  link_planes(*model.linker, false);

  const bool is_saturated = result_.quality.is_saturated;
  result_.quality = get_calibration_flags(result_.calibration, !link_result_.confidences.empty());
  result_.quality.is_out_of_focus =
      result_.focus.is_out_of_focus(model.preprocessor->get_modality());
  result_.quality.is_saturated = is_saturated;
}

void Stack::check_plane(const Image& plane) const {
  if (plane.width != layout_.width || plane.height != layout_.height ||
      plane.channel_count != layout_.channel_count || plane.sample_type != layout_.sample_type) {
    throw std::invalid_argument("the planes differ: one has " + format_layout(plane) +
                                ", expected " + format_layout(layout_));
  }
}

void Stack::detect_sections(Session& session, const ImageReader& read_plane,
                            const Options& options) {
  CalibrationOptions plane_calibration;
  plane_calibration.channel = 0;  // A smoothed plane has only the nuclear channel.
  plane_calibration.calibration = result_.calibration;
  const Options plane_options = make_detection_options(options, plane_calibration);
  const int channel = result_.calibration.channel;
  const Image first_plane = read_plane(0);
  check_calibration(session.model(), first_plane, result_.calibration);
  PlaneSmoother smoother;
  smoother.push_plane(first_plane, channel);
  smoother.repeat_last_plane();

  std::vector<uint32_t> labels(layout_.size());
  std::vector<PlaneFocus> plane_focuses;
  size_t saturated_section_count = 0;
  Profiler profiler;
  for (int z = 0; z < plane_count_; ++z) {
    if (z + 1 < plane_count_) {
      smoother.push_plane(read_plane(z + 1), channel);
    } else {
      smoother.repeat_last_plane();
    }
    const Result plane_result =
        session.segment(smoother.compute_smoothed_plane(), plane_options, labels.data());
    result_.cost += plane_result.cost;
    result_.energy += plane_result.energy;
    if (plane_result.quality.is_saturated)
      saturated_section_count += plane_result.table.get_row_count();
    plane_focuses.push_back({sum_confidences(plane_result.table), plane_result.focus});
    profiler.enter_stage(Stage::kLinking);
    profiler.add_ops(OpCount{4, 12} * layout_.size());
    sections_->add_plane(
        smoother.get_center_plane(), 0, plane_result.table,
        [&](size_t row) -> const RleMask& { return session.get_object_mask(row); }, profiler);
    result_.cost += profiler.take_cost();
  }
  result_.focus = combine_clearest_planes(std::move(plane_focuses));
  result_.quality.is_saturated = 4 * saturated_section_count > sections_->sections.size();
}

void Stack::link_planes(const LinkerModel& linker_model, bool for_training) {
  ThreadPool thread_pool(workers_, 1, kernels_);
  link_result_ =
      link_sections(*sections_, linker_model, for_training, thread_pool.get_main_worker());
  if (!for_training) remove_occluded_objects(link_result_, *sections_, layout_);
  result_.cost += thread_pool.get_main_worker().profiler.take_cost();
  rewind();
}

void Stack::rewind() {
  measurements_ = VolumeMeasurements(link_result_.confidences.size(), layout_, plane_count_);
  next_z_ = 0;
  next_slice_index_ = 0;
}

const LinkResult& Stack::relink_planes(const LinkerModel& linker_model) {
  link_planes(linker_model, true);
  return link_result_;
}

void Stack::rasterize_plane(const Image& plane, uint32_t* labels) {
  check_image(plane);
  check_plane(plane);
  if (next_z_ == plane_count_) {
    throw std::invalid_argument("all " + std::to_string(plane_count_) +
                                " planes have been rasterized; call rewind to start again");
  }
  compute_value_range(plane, 0, plane.channel_count);  // Rejects NaN and infinite samples.
  const int z = next_z_++;
  Profiler profiler;
  profiler.enter_stage(Stage::kMeasure);
  std::fill_n(labels, plane.size(), 0);
  const std::vector<Slice>& slices = link_result_.slices;
  for (; next_slice_index_ < slices.size() && slices[next_slice_index_].z == z;
       ++next_slice_index_) {
    const Slice& slice = slices[next_slice_index_];
    for (const Run& run :
         rasterize_slice(slice, sections_->sections[slice.section], slice.object_index + 1, labels,
                         plane.width, plane.height)) {
      measurements_.add_run(slice.object_index, z, run, plane, profiler);
    }
  }
  result_.cost += profiler.take_cost();
}

Result Stack::get_result() const {
  if (next_z_ < plane_count_) {
    throw std::invalid_argument(std::to_string(next_z_) +
                                " planes have been rasterized, expected " +
                                std::to_string(plane_count_));
  }
  Result result = result_;
  MeasurementTable& table = result.table;
  table =
      measurements_.make_table({link_result_.confidences.begin(), link_result_.confidences.end()});
  result.positive.add_grade_column(table);
  RegionStatistics& statistics = result.statistics[0];
  const int volume_index = table.find_column("volume");
  const int grade_index = table.find_column("positive");
  for (size_t i = 0; i < table.get_row_count(); ++i) {
    const double* row = table.get_row(i);
    ++statistics.object_count;
    ++statistics.area_histogram[static_cast<int64_t>(row[volume_index])];
    if (grade_index >= 0) ++statistics.grade_counts[static_cast<size_t>(row[grade_index])];
  }
  return result;
}

}  // namespace greenseg
