#include "session/tile_graph_runner.h"

namespace greenseg {

std::vector<FeatureMap> TileGraphRunner::predict_maps(const Model& model,
                                                      const PreprocessedImage& input_maps,
                                                      const Image& image, Box box, Grid& grid,
                                                      ThreadPool& thread_pool) {
  grid = input_maps.grid;
  const bool is_full_image = box.width == image.width && box.height == image.height;
  Box working_box{0, 0, grid.x.count, grid.y.count};
  if (!is_full_image) {
    working_box.x = crop_axis(grid.x, box.x, box.width);
    working_box.y = crop_axis(grid.y, box.y, box.height);
    working_box.width = grid.x.count;
    working_box.height = grid.y.count;
  }
  const PatchLayout patches = model.decoder->get_patch_layout();
  const std::vector<FeatureMap> outputs =
      patches.side > 0 ? patch_runner_.run(model.pixel_graph, input_maps.maps, input_maps.grid,
                                           patches, thread_pool)
                       : graph_runner_.run(model.pixel_graph, input_maps.maps, thread_pool,
                                           {Stage::kPlanes, Stage::kTrees}, working_box);
  std::vector<FeatureMap> maps = model.select_decoder_maps(outputs);
  if (!is_full_image && patches.side > 0) {
    const FeatureMap* cropped =
        cropped_maps_.resize(static_cast<int>(maps.size()), working_box.width, working_box.height);
    for (size_t i = 0; i < maps.size(); ++i) {
      copy_window(maps[i], working_box.x, working_box.y, cropped[i]);
      maps[i] = cropped[i];
    }
  }
  if (input_maps.is_blank) std::fill_n(maps[0].data, maps[0].size(), -128);
  return maps;
}

}  // namespace greenseg
