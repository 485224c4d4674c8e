#include "calibration/crop_sampler.h"

namespace greenseg {

CropSelection select_crops(const Grid& grid, size_t max_count,
                           std::vector<CropProposal> proposals) {
  if (grid.size() <= max_count * kCropSide * kCropSide)
    return {{{0, 0, grid.x.count, grid.y.count}}};
  const int width = std::min(grid.x.count, kCropSide);
  const int height = std::min(grid.y.count, kCropSide);
  if (proposals.empty()) {  // a golden-ratio sequence spreads the crops evenly
    const auto count = static_cast<int64_t>(max_count);
    for (int64_t i = 0; i < count; ++i) {
      proposals.push_back({(i * 40503 & 0xffff) * grid.x.count / 0x10000 * grid.x.spacing,
                           (2 * i + 1) * grid.y.count / (2 * count) * grid.y.spacing,
                           static_cast<int>(i), 0});
    }
  }
  const auto compute_start = [](const GridAxis& axis, int64_t center, int side) {
    return static_cast<int>(
        std::clamp<int64_t>(center / axis.spacing - side / 2, 0, axis.count - side));
  };
  std::vector<Box> crops;
  std::vector<int64_t> initial_scores;
  for (const CropProposal& proposal : proposals) initial_scores.push_back(proposal.score + 1);
  const double mean_score = std::accumulate(initial_scores.begin(), initial_scores.end(), 0.0) /
                            static_cast<double>(initial_scores.size());
  double selected_score_sum = 0;
  while (crops.size() < max_count && !proposals.empty()) {
    const auto best = std::max_element(proposals.begin(), proposals.end(),
                                       [](auto& a, auto& b) { return a.score < b.score; });
    const CropProposal selected = *best;
    const auto initial_score = initial_scores.begin() + (best - proposals.begin());
    selected_score_sum += static_cast<double>(*initial_score);
    proposals.erase(best);
    initial_scores.erase(initial_score);
    crops.push_back({compute_start(grid.x, selected.x, width),
                     compute_start(grid.y, selected.y, height), width, height});
    // Penalizing the group spreads the crops, so that one cluster of lymphocytes cannot dominate.
    for (CropProposal& other : proposals)
      other.score = other.group == selected.group ? other.score / 2 - 1 : other.score;
  }
  return {crops, selected_score_sum / static_cast<double>(crops.size()) / mean_score};
}

std::vector<Box> rescale_crops(std::vector<Box> crops, const Grid& source_grid,
                               const Grid& target_grid) {
  const auto rescale_interval = [](int& start, int& side, const GridAxis& source,
                                   const GridAxis& target) {
    side = static_cast<int>(
        std::clamp<int64_t>(side * source.spacing / target.spacing, 1, target.count));
    start = static_cast<int>(
        std::min<int64_t>(start * source.spacing / target.spacing, target.count - side));
  };
  for (Box& crop : crops) {
    rescale_interval(crop.x, crop.width, source_grid.x, target_grid.x);
    rescale_interval(crop.y, crop.height, source_grid.y, target_grid.y);
  }
  return crops;
}

std::vector<CropProposal> propose_crops(const Grid& grid, const std::vector<Box>& crops,
                                        const FeatureMap& presence, int level) {
  constexpr int kQuadrantSide = kCropSide / 2;
  std::vector<CropProposal> proposals;
  int left = 0;
  int group_count = 0;
  for (const Box& crop : crops) {
    const int groups_per_row = static_cast<int>(ceil_div(crop.width, kCropSide));
    for (int y = 0; y < crop.height; y += kQuadrantSide) {
      for (int x = 0; x < crop.width; x += kQuadrantSide) {
        int64_t score = 0;
        const int end_column = (left + std::min(x + kQuadrantSide, crop.width)) >> level;
        for (int row = y >> level; row < std::min(y + kQuadrantSide, crop.height) >> level; ++row) {
          for (int column = (left + x) >> level; column < end_column; ++column)
            score += std::max<int>(presence.get_row(row)[column], 0);
        }
        proposals.push_back({(crop.x + x + kQuadrantSide / 2) * grid.x.spacing,
                             (crop.y + y + kQuadrantSide / 2) * grid.y.spacing,
                             group_count + y / kCropSide * groups_per_row + x / kCropSide, score});
      }
    }
    left += crop.width;
    group_count = proposals.back().group + 1;
  }
  return proposals;
}

const FeatureMap* CropMosaic::compute_maps(const Grid& grid, const std::vector<Box>& crops,
                                           const Calibration& calibration, ThreadPool& pool) {
  const auto slice_axis = [](GridAxis axis, int begin, int count) {
    return GridAxis{axis.spacing, axis.first_index + begin, count, axis.origin};
  };
  const int width = crops[0].width;
  const int height = crops[0].height;
  const int crop_count = static_cast<int>(crops.size());
  const FeatureMap* mosaic =
      maps_.resize(model_.pixel_graph.input_count, crop_count * width, height);
  for (int i = 0; i < crop_count; ++i) {
    Calibration crop_calibration = calibration;
    const Grid crop_grid{slice_axis(grid.x, crops[i].x, width),
                         slice_axis(grid.y, crops[i].y, height)};
    const FeatureMap* crop_maps =
        preprocessor_state_.compute_feature_maps(crop_grid, crop_calibration, pool).maps;
    for (int map = 0; map < model_.pixel_graph.input_count; ++map) {
      for (int y = 0; y < height; ++y)
        std::copy_n(crop_maps[map].get_row(y), width, mosaic[map].get_row(y) + i * width);
    }
  }
  return mosaic;
}

}  // namespace greenseg
