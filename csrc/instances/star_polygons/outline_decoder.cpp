#include "instances/star_polygons/outline_decoder.h"

namespace greenseg {

OutlineDecoder::OutlineDecoder(ParamDict& params) {
  constexpr int kAreaLimit = 16384;  // This keeps a region's sums of squares within 32 bits.
  ParamDict& thresholds = params.get_section("thresholds");
  settings.mask_level = thresholds.read_integer("mask_level", -128, 0);
  settings.min_basin_depth = thresholds.read_integer("least_depth", 0, 255, 0);
  settings.max_union_depth = thresholds.read_integer("join_depth", 0, 255);
  settings.min_area = thresholds.read_integer("least_area", 1, kAreaLimit, 1);
  settings.max_area =
      thresholds.read_integer("largest_area", settings.min_area, kAreaLimit, kAreaLimit);
  settings.prefilter_min_score = thresholds.read_integer("shortlist_score", -128, 127, -128);
  settings.prefilter_score_gap = thresholds.read_integer("shortlist_gap", 0, 256, 256);
  settings.min_instance_score = thresholds.read_integer("keep_score", -128, 127, 0);
  settings.min_visible_percent = thresholds.read_integer("least_visible_percent", 0, 100, 0);
  settings.region_scorer =
      read_table_graph(params.get_section("region"), kRegionFeatureCount, 1, "region");
  for (ParamDict& round_params : params.get_sections("rays", 1, 8))
    settings.ray_graphs.push_back(
        read_table_graph(round_params, kRayFeatureCount, 2, "ray", kRayPadding));
  settings.instance_scorer =
      read_table_graph(params.get_section("verdict"), kOutlineFeatureCount, 1, "verdict");
}

std::unique_ptr<InstanceDecoder> read_outline_decoder(ParamDict& params) {
  return std::make_unique<OutlineDecoder>(params);
}

}  // namespace greenseg
