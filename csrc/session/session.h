// Runs the stages of segmentation in order. A session owns the scratch memory, and serves one call
// at a time.
#pragma once

#include "calibration/calibrator.h"
#include "session/tile_segmenter.h"

namespace greenseg {

// Returns the image with the given index, which must stay valid until the next call.
using ImageReader = std::function<Image(int)>;

// Every operation throws std::invalid_argument for invalid input.
class Session {
 public:
  explicit Session(std::shared_ptr<const Model> model);

  const Model& model() const { return *model_; }
  const Kernels& kernels() const { return *kernels_; }  // Valid after prepare_operation().

  // Must precede each operation. It does all the reading of environment variables, so that a
  // caller needs a lock only for this call.
  void prepare_operation();

  // The result also has the intensity scaling and statistics that segment_tile needs.
  CalibrationResult calibrate(const Image& image, const Options& options);

  // Estimates one channel and one scale for `image_count` images. Throws ModalityMismatchError if
  // an image is rejected and no other contains an object.
  CalibrationResult calibrate_shared(const ImageReader& read_image, int image_count,
                                     const Options& options);

  // Writes a label for each pixel. `stream` is null unless the image is a frame of a stream.
  Result segment(const Image& image, const Options& options, uint32_t* labels,
                 StreamCalibration* stream = nullptr);

  // Segments a slide's tile with options.calibration. `image` holds the tile's read box. Writes a
  // label for each pixel of the segment box, and returns only the objects that the tile owns.
  Result segment_tile(Image image, const Tile& tile, const Options& options, uint32_t* labels);

  // Returns the columns, positive rule and zeroed statistics for images with the layout of `image`.
  Result make_empty_result(const Image& image, const Options& options);

  // Returns the mask of an object of the latest result.
  const RleMask& get_object_mask(size_t row) const { return segmenter_.rasterizer().get_mask(row); }

  // The largest number of working pixels held at once, to which the scratch memory is proportional.
  size_t peak_pixel_count() const { return peak_pixel_count_; }

 private:
  // Calls operation(thread_pool), and records the cost and energy in its return value.
  template <class Operation>
  auto run_profiled(const Image& image, const Options& options, Operation operation);

  void detect_objects(const CalibratedImage& calibrated_image, const RleMask& included_mask,
                      const Options& options, uint32_t* labels, Result& result,
                      ThreadPool& thread_pool);
  void finalize_result(const Image& source, const Image& segmented,
                       const std::vector<RleMask>& region_masks, const Options& options,
                       uint32_t* labels, Result& result, Profiler& profiler);
  void record_pixel_count(const Image& image, size_t working_pixel_count);

  std::shared_ptr<const Model> model_;
  const Kernels* kernels_ = nullptr;
  std::vector<Worker> workers_;
  std::unique_ptr<PreprocessorState> preprocessor_;
  Calibrator calibrator_;
  TileSegmenter segmenter_;
  ScratchBuffer<uint32_t> tile_labels_;
  FeatureMaps stitched_foreground_;
  EnergyMonitor energy_monitor_;
  size_t peak_pixel_count_ = 0;
};

}  // namespace greenseg
