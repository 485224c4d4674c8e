// Detects and measures the objects of one tile. It owns the scratch memory of those stages.
#pragma once

#include "session/options.h"
#include "session/result.h"
#include "session/tile_graph_runner.h"

namespace greenseg {

class TileSegmenter {
 public:
  TileSegmenter(const Model& model, PreprocessorState& preprocessor)
      : model_(model), preprocessor_(preprocessor), decoder_(model.decoder->make_state()) {}

  // `image` is loaded in the preprocessor and contains the tile's read box, and `image_grid` covers
  // it. Writes a label for each pixel of the segment box, replaces the detections of `result`, and
  // adds to its focus measure and tissue areas.
  void segment_tile(const Tile& tile, const Image& image, const Grid& image_grid,
                    const Options& options, uint32_t* labels, Result& result,
                    ThreadPool& thread_pool);

  // Gives `result` a table without rows, with the columns that segment_tile would give it.
  void declare_columns(const Image& image, const Options& options, Result& result,
                       ThreadPool& thread_pool);

  // Holds the masks of the latest objects, relative to the segment box.
  LabelRasterizer& rasterizer() { return rasterizer_; }
  const LabelRasterizer& rasterizer() const { return rasterizer_; }

 private:
  void measure_objects(const DecoderState& decoder, const MeasurementContext& scene,
                       const ClassFeatureMaps& input_maps, const Options& options, uint32_t* labels,
                       Result& result, ThreadPool& thread_pool);

  const Model& model_;
  PreprocessorState& preprocessor_;
  TileGraphRunner graph_runner_;
  std::unique_ptr<DecoderState> decoder_;
  TissueDetector tissue_;
  BackgroundEstimator backgrounds_;
  LabelRasterizer rasterizer_;
  CellExpander cell_expander_;
  Classifier classifier_;
};

}  // namespace greenseg
