#include "session/session.h"

#include <utility>

#include "base/system.h"
#include "calibration/shared_calibration.h"
#include "measure/markers.h"
#include "session/region_counting.h"

namespace greenseg {
namespace {

std::string format_size(int width, int height) {
  return std::to_string(width) + " x " + std::to_string(height);
}

void check_tile(const Model& model, const Image& image, const Tile& tile, const Options& options) {
  if (!model.supports_tiling())
    throw std::invalid_argument(
        std::string("this ") + model.preprocessor->get_modality().name +
        " model needs the full image and cannot work in tiles; segment the image in one call");
  if (!options.calibration)
    throw std::invalid_argument("the calibration is missing, expected that of the tile's slide");
  if (image.width != tile.read_box.width || image.height != tile.read_box.height) {
    throw std::invalid_argument("the image is " + format_size(image.width, image.height) +
                                ", expected the size of the tile's read box, " +
                                format_size(tile.read_box.width, tile.read_box.height));
  }
  const Box write_box = tile.write_box;
  const Box inside = intersect_boxes(write_box, tile.segment_box);
  if (inside.empty() || inside.width < write_box.width || inside.height < write_box.height) {
    throw std::invalid_argument(
        "the tile's write box is " + format_size(write_box.width, write_box.height) +
        ", expected at least 1 x 1 pixels that are all inside its segment box");
  }
}

}  // namespace

Session::Session(std::shared_ptr<const Model> model)
    : model_(std::move(model)),
      preprocessor_(model_->preprocessor->create_state()),
      calibrator_(*model_, *preprocessor_),
      segmenter_(*model_, *preprocessor_) {}

void Session::prepare_operation() {
  kernels_ = &select_kernels();
  energy_monitor_.start_measurement();
}

template <class Operation>
auto Session::run_profiled(const Image& image, const Options& options, Operation operation) {
  check_image(image);
  check_options(*model_, options);
  const double start_cpu_seconds = get_thread_cpu_seconds();
  auto result = [&] {
    ThreadPool thread_pool(workers_, options.threads, *kernels_);
    return operation(thread_pool);
  }();
  for (int i = 0; i < options.threads; ++i) {
    result.cost += workers_[i].profiler.take_cost();
    result.cost.cpu_seconds +=
        i == 0 ? get_thread_cpu_seconds() - start_cpu_seconds : workers_[i].cpu_seconds;
  }
  result.energy =
      energy_monitor_.finish_measurement(result.cost, model_->file_bytes, options.energy);
  return result;
}

CalibrationResult Session::calibrate(const Image& image, const Options& options) {
  return run_profiled(image, options, [&](ThreadPool& thread_pool) {
    CalibratedImage calibrated_image =
        calibrator_.calibrate_image(image, options, nullptr, thread_pool);
    record_pixel_count(image, 0);
    calibrator_.fit_statistics(calibrated_image, thread_pool);
    return CalibrationResult{calibrated_image.calibration, {}, {}};
  });
}

CalibrationResult Session::calibrate_shared(const ImageReader& read_image, int image_count,
                                            const Options& options) {
  // The weight of an image's vote depends on its objects, so each image is also segmented.
  const Options detection_options = make_detection_options(options, options);
  CalibrationResult shared{};
  SharedCalibrationEstimator estimator;
  std::vector<uint32_t> labels;
  std::exception_ptr mismatch_error;
  for (int i = 0; i < image_count; ++i) {
    const Image image = read_image(i);
    check_image(image);
    labels.resize(image.size());
    try {
      const Result result = segment(image, detection_options, labels.data());
      estimator.add_image(result.calibration, result.table, result.quality.is_out_of_focus);
      shared.cost += result.cost;
      shared.energy += result.energy;
    } catch (const ModalityMismatchError&) {
      mismatch_error = std::current_exception();
    }
  }
  shared.calibration =
      estimator.estimate_calibration(get_given_calibration(*model_, options).channel);
  if (shared.calibration.pixel_nm == 0 && mismatch_error) std::rethrow_exception(mismatch_error);
  return shared;
}

Result Session::segment(const Image& image, const Options& options, uint32_t* labels,
                        StreamCalibration* stream) {
  return run_profiled(image, options, [&](ThreadPool& thread_pool) {
    const CalibratedImage calibrated_image =
        calibrator_.calibrate_image(image, options, stream, thread_pool);
    const std::vector<RleMask> region_masks =
        options.annotations->rasterize_regions({0, 0, image.width, image.height});
    Result result = make_initial_result(*model_, options);
    result.calibration = calibrated_image.calibration;
    detect_objects(calibrated_image, region_masks[0], options, labels, result, thread_pool);
    finalize_result(image, calibrated_image.image, region_masks, options, labels, result,
                    thread_pool.get_main_worker().profiler);
    if (stream) stream->end_frame(result.calibration, result.table.get_row_count());
    return result;
  });
}

Result Session::segment_tile(Image image, const Tile& tile, const Options& options,
                             uint32_t* labels) {
  check_tile(*model_, image, tile, options);
  image.origin_x = tile.read_box.x;
  image.origin_y = tile.read_box.y;
  return run_profiled(image, options, [&](ThreadPool& thread_pool) {
    const CalibratedImage calibrated_image =
        calibrator_.load_tile(image, *options.calibration, thread_pool);
    const Image segmented =
        calibrated_image.image.crop(tile.segment_box.translate(-image.origin_x, -image.origin_y));
    const Grid grid = model_->make_grid(image, calibrated_image.calibration.pixel_nm);
    check_grid(grid);
    record_pixel_count(image, grid.size());
    Result result = make_initial_result(*model_, options);
    result.calibration = calibrated_image.calibration;
    segmenter_.segment_tile(tile, calibrated_image.image, grid, options, labels, result,
                            thread_pool);
    finalize_result(image, segmented, options.annotations->rasterize_regions(tile.write_box),
                    options, labels, result, thread_pool.get_main_worker().profiler);
    return result;
  });
}

Result Session::make_empty_result(const Image& image, const Options& options) {
  return run_profiled(image, options, [&](ThreadPool& thread_pool) {
    Result result = make_initial_result(*model_, options);
    result.calibration = options.calibration.value_or(ImageCalibration{});
    segmenter_.declare_columns(image, options, result, thread_pool);
    result.positive.add_grade_column(result.table);
    assign_regions(*options.annotations, options.annotations->rasterize_regions({}), result,
                   segmenter_.rasterizer(), nullptr, 0);
    return result;
  });
}

// Plans the tiles that cover `included_mask`, segments them, and stitches them.
void Session::detect_objects(const CalibratedImage& calibrated_image, const RleMask& included_mask,
                             const Options& options, uint32_t* labels, Result& result,
                             ThreadPool& thread_pool) {
  const auto& [calibration, image] = calibrated_image;
  const Grid grid = model_->make_grid(image, calibration.pixel_nm);
  check_grid(grid);
  const Box bounds{0, 0, image.width, image.height};
  const auto segment_in_one_tile = [&](const Tile& tile) {
    record_pixel_count(calibrated_image.image, grid.size());
    segmenter_.segment_tile(tile, calibrated_image.image, grid, options, labels, result,
                            thread_pool);
  };
  if (!model_->supports_tiling() || options.appearances ||
      model_->preprocessor->needs_full_image(calibration))
    return segment_in_one_tile({bounds, bounds, bounds});

  const TilePlanner planner(*model_, bounds, calibration.pixel_nm, options.classes,
                            options.ring_px);
  const std::vector<Tile> tiles = planner.plan_image_tiles(
      included_mask.empty() ? Box{} : compute_bounds(included_mask), options.scratch_bytes);
  if (tiles.size() == 1 && tiles[0].segment_box.width == image.width &&
      tiles[0].segment_box.height == image.height) {
    return segment_in_one_tile(tiles[0]);
  }

  record_pixel_count(image, tiles.empty() ? 0 : crop_grid(*model_, grid, tiles[0].read_box).size());
  ImageAssembler assembler(image, grid.x.spacing, planner.full_margin_px(), stitched_foreground_);
  if (tiles.empty()) segmenter_.declare_columns(image, options, result, thread_pool);
  for (const Tile& tile : tiles) {
    uint32_t* tile_labels =
        tile_labels_.reserve(size_t(tile.segment_box.width) * tile.segment_box.height);
    segmenter_.segment_tile(tile, image, grid, options, tile_labels, result, thread_pool);
    assembler.add_tile(tile, result, segmenter_.rasterizer());
  }
  assembler.write_result(result, segmenter_.rasterizer(), labels);
}

// Grades and counts the objects, and sets the quality flags. `source` is the caller's image, and
// `segmented` is the converted part of it that `labels` covers.
void Session::finalize_result(const Image& source, const Image& segmented,
                              const std::vector<RleMask>& region_masks, const Options& options,
                              uint32_t* labels, Result& result, Profiler& profiler) {
  result.positive.add_grade_column(result.table);
  assign_regions(*options.annotations, region_masks, result, segmenter_.rasterizer(), labels,
                 segmented.width);

  const Modality& modality = model_->preprocessor->get_modality();
  const ImageCalibration& calibration = result.calibration;
  result.quality = get_calibration_flags(calibration, result.table.get_row_count() > 0);
  result.quality.is_out_of_focus = result.focus.is_out_of_focus(modality);
  result.quality.is_saturated =
      model_->preprocessor->is_overexposed(source, calibration, profiler) ||
      (modality.is_single_channel &&
       (is_saturated(segmented, calibration.channel, labels, profiler) ||
        has_saturated_marker(result.table, segmented.channel_count)));
}

void Session::record_pixel_count(const Image& image, size_t working_pixel_count) {
  // A source pixel needs about an eighth of the memory of a working pixel.
  peak_pixel_count_ = std::max({peak_pixel_count_, working_pixel_count, image.size() / 8});
}

}  // namespace greenseg
