// Collects the stitched tiles of an in-memory image into one label image, table and foreground map.
#pragma once

#include "measure/label_rasterizer.h"
#include "tiling/tile_stitcher.h"

namespace greenseg {

// The objects of one tile, or of a full image.
struct Detections {
  MeasurementTable table;
  std::vector<RleMask> cell_masks;  // With a ring, one per object, in the coordinates of the table.
  Grid grid;                        // The working pixels of `foreground`.
  FeatureMap foreground;  // Log-odds times kLogitScale, valid until the session's next call.
};

class ImageAssembler {
 public:
  // `spacing` is that of the working grid, and `margin_px` that of the tiles. The foreground is
  // stored in `foreground_storage`, at no more than the resolution of `image`.
  ImageAssembler(const Image& image, int64_t spacing, int margin_px,
                 FeatureMaps& foreground_storage);

  // `rasterizer` holds the masks of `detections`, relative to the tile's segment box.
  void add_tile(const Tile& tile, Detections& detections, const LabelRasterizer& rasterizer);

  // Numbers the objects in raster order, writes `labels`, and replaces the contents of
  // `rasterizer` and of `detections`, whose columns are kept.
  void write_result(Detections& detections, LabelRasterizer& rasterizer, uint32_t* labels);

 private:
  void copy_foreground(Box segment_box, const Detections& detections);

  Image image_;
  TileStitcher stitcher_;
  Grid grid_;
  FeatureMap foreground_;
  std::vector<double> values_;
  std::vector<RleMask> masks_;
  std::vector<RleMask> cell_masks_;
};

}  // namespace greenseg
