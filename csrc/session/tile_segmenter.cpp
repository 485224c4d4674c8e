#include "session/tile_segmenter.h"

namespace greenseg {

void TileSegmenter::segment_tile(const Tile& tile, const Image& image, const Grid& image_grid,
                                 const Options& options, uint32_t* labels, Result& result,
                                 ThreadPool& thread_pool) {
  const Modality& modality = model_.preprocessor->get_modality();
  Profiler& profiler = thread_pool.get_main_worker().profiler;
  const auto translate_to_image = [&](Box box) {
    return box.translate(-image.origin_x, -image.origin_y);
  };
  const Box segment_box = translate_to_image(tile.segment_box);
  const MeasurementContext scene{image.crop(segment_box),
                                 {-segment_box.x, -segment_box.y, image.width, image.height},
                                 tissue_,
                                 backgrounds_};

  const PreprocessedImage input_maps = preprocessor_.compute_feature_maps(
      crop_grid(model_, image_grid, tile.read_box), result.calibration, thread_pool);
  if (modality.min_sharpness > 0)
    result.focus.add_tile(input_maps, image_grid, translate_to_image(tile.write_box), profiler);
  const std::vector<FeatureMap> maps =
      graph_runner_.predict_maps(model_, input_maps, image, segment_box, result.grid, thread_pool);
  result.foreground = decoder_->decode_instances(maps.data(), thread_pool);

  profiler.enter_stage(Stage::kMeasure);
  if (model_.preprocessor->get_stain_matrix()) {
    tissue_.detect_tissue(image.crop(translate_to_image(tile.read_box)), input_maps.grid.x.spacing,
                          profiler);
    const std::vector<RleMask> region_masks =
        options.annotations->rasterize_regions(tile.write_box);
    for (size_t i = 0; i < region_masks.size(); ++i)
      *result.statistics[i].tissue_area_px += tissue_.compute_area(region_masks[i]);
  }
  if (modality.is_single_channel)
    backgrounds_.sample_blocks(scene.image, model_.compute_diameter_px(result.calibration.pixel_nm),
                               thread_pool);
  measure_objects(*decoder_, scene, {input_maps.maps, input_maps.grid}, options, labels, result,
                  thread_pool);
}

void TileSegmenter::declare_columns(const Image& image, const Options& options, Result& result,
                                    ThreadPool& thread_pool) {
  // Each stage declares its own columns, so the stages run on an empty list of objects.
  const Box first_pixel{0, 0, 1, 1};
  const MeasurementContext scene{image.crop(first_pixel), first_pixel, tissue_, backgrounds_};
  uint32_t label;
  measure_objects(*model_.decoder->make_state(), scene, {}, options, &label, result, thread_pool);
}

void TileSegmenter::measure_objects(const DecoderState& decoder, const MeasurementContext& scene,
                                    const ClassFeatureMaps& input_maps, const Options& options,
                                    uint32_t* labels, Result& result, ThreadPool& thread_pool) {
  MeasurementTable& table = result.table;
  table = rasterizer_.rasterize_and_measure(decoder, result.grid, scene, model_.measurements,
                                            labels, thread_pool);
  if (options.ring_px > 0) {
    result.cell_masks = cell_expander_.expand_nuclei(rasterizer_, scene, options.ring_px,
                                                     *model_.ring_intensity, table, thread_pool);
    for (RleMask& mask : result.cell_masks)
      mask = translate_mask(std::move(mask), scene.image.origin_x, scene.image.origin_y);
  }
  if (options.classes || options.appearances) {
    const Appearances& appearances = classifier_.compute_appearances(
        input_maps, scene.image, labels, rasterizer_, table, thread_pool);
    if (options.appearances) result.appearances = appearances;
    if (options.classes) classifier_.classify_nuclei(*model_.classifier, table, thread_pool);
  }
  thread_pool.get_main_worker().profiler.enter_stage(Stage::kMeasure);
}

}  // namespace greenseg
