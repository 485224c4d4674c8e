// Stitches a slide's tiles as they arrive, and accumulates the statistics of the remaining objects.
#pragma once

#include "session/options.h"
#include "session/result.h"

namespace greenseg {

// The output of one tile, in the coordinates of the tile's boxes. An outline's id is its row + 1.
struct TileObjects {
  std::vector<double> values;  // The rows of a measurement table.
  Contours outlines;
  Contours cell_outlines;  // Empty without a ring.
};

class SlideStitcher {
 public:
  // `empty_result` is from Session::make_empty_result with the same `options`.
  SlideStitcher(const TilePlanner& planner, const Result& empty_result, const Options& options)
      : stitcher_(planner.min_margin_px()),
        annotations_(options.annotations),
        columns_(empty_result.table.columns),
        statistics_(empty_result.statistics) {}

  // Adds the next tile in raster order, and returns its objects after stitching. `tissue_areas_px`
  // has the area of each entry of the tile's statistics, or is empty without tissue detection.
  // Throws std::invalid_argument if the arguments are inconsistent, as a corrupt checkpoint may be.
  TileObjects add_tile(const Tile& tile, TileObjects objects,
                       const std::vector<int64_t>& tissue_areas_px);

  size_t get_column_count() const { return columns_.size(); }
  const std::vector<RegionStatistics>& statistics() const { return statistics_; }

 private:
  TileStitcher stitcher_;
  std::shared_ptr<const Annotations> annotations_;
  std::vector<Column> columns_;
  std::vector<RegionStatistics> statistics_;
};

}  // namespace greenseg
