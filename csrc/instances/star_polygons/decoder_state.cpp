#include "instances/star_polygons/decoder_state.h"

#include <tuple>

namespace greenseg {
namespace {

constexpr int kBatchPixels = 4096;
constexpr int kOutlineBatchSize = 64;  // This fills four rows of the ray table.

// The maps have been evicted from the cache since the watershed, and the hardware prefetcher cannot
// predict the rays' access pattern.
[[gnu::always_inline]] inline void prefetch_ellipse(const InterleavedMaps& maps,
                                                    const Ellipse& ellipse) {
  const int y = ellipse.anchor_y + static_cast<int>(ellipse.y);
  const int x = ellipse.anchor_x + static_cast<int>(ellipse.x);
  const int half_height = static_cast<int>(1.5 * ellipse.yy) + 2;
  const int half_width = static_cast<int>(1.5 * ellipse.xx) + 2;
  const int left = std::max(x - half_width, 0);
  const int right = std::min(x + half_width, maps.width - 1);
  for (int row = std::max(y - half_height, 0); row < std::min(y + half_height, maps.height);
       ++row) {
    for (const int column : {left, x, right}) {
      __builtin_prefetch(maps.pixels + maps.get_pixel_index(row, column));
      __builtin_prefetch(maps.basin_ids + maps.get_pixel_index(row, column));
    }
  }
}

}  // namespace

void OutlineDecoderState::make_batches() {
  batches_.clear();
  const int component_count = static_cast<int>(interleaved_maps_.component_starts.size()) - 1;
  for (int component = 0, pixel_count = 0; component < component_count; ++component) {
    if (component == 0 || pixel_count - batches_.back().first_id >= kBatchPixels) {
      batches_.push_back({component, component, pixel_count, 0, {}});
    }
    batches_.back().end_component = component + 1;
    for (int run = interleaved_maps_.component_starts[component];
         run < interleaved_maps_.component_starts[component + 1]; ++run) {
      pixel_count += interleaved_maps_.runs[run].end - interleaved_maps_.runs[run].begin;
    }
  }
}

void OutlineDecoderState::generate_batch_candidates(Batch& batch, Worker& worker) {
  Scratch& scratch = scratch_[worker.index];
  std::vector<Candidate>& candidates = batch.candidates;
  for (int component = batch.first_component; component < batch.end_component; ++component) {
    scratch.watershed.flood_component(
        interleaved_maps_, component, batch.first_id + batch.basin_count,
        {settings_.mask_level, settings_.min_basin_depth}, worker.profiler);
    generate_candidates(scratch.watershed, batch.basin_count, settings_, candidates,
                        worker.profiler);
    batch.basin_count += static_cast<int>(scratch.watershed.basins.size());
  }
  const int count = static_cast<int>(candidates.size());
  if (count == 0) return;
  if (observer_) observer_->record_region_features(candidates, batch.first_id);
  scratch.region_features.resize(kRegionFeatureCount, count);
  for (int feature = 0; feature < kRegionFeatureCount; ++feature) {
    int8_t* column = scratch.region_features.get_feature(feature);
    for (int i = 0; i < count; ++i) column[i] = candidates[i].features[feature];
  }
  const FeatureMap& scores =
      scratch.region_features.predict(settings_.region_scorer, worker, Stage::kCandidates)[0];
  for (int i = 0; i < count; ++i) candidates[i].score = scores.data[i];
  prefilter_candidates(candidates, batch.basin_count, settings_.prefilter_min_score,
                       settings_.prefilter_score_gap);
}

void OutlineDecoderState::refine_outlines(Outline* outlines, int count, Worker& worker) {
  Scratch& scratch = scratch_[worker.index];
  for (int i = 0; i < count; ++i) {
    if (i + 1 < count) prefetch_ellipse(interleaved_maps_, outlines[i + 1].candidate->ellipse);
    initialize_outline(interleaved_maps_, outlines[i], worker);
  }
  const std::vector<FeatureMap>* predictions = nullptr;
  int round = 0;
  for (const Graph& graph : settings_.ray_graphs) {
    compute_ray_features(interleaved_maps_, outlines, count, scratch.ray_features, worker);
    if (observer_) observer_->record_ray_features(round++, outlines, count, scratch.ray_features);
    predictions = &scratch.ray_features.predict(graph, worker, Stage::kOutlines);
    move_vertices(interleaved_maps_, predictions->front(), outlines, count, worker.profiler);
  }
  compute_outline_features(scratch.ray_features, *predictions, outlines, count,
                           scratch.outline_features, worker.profiler);
  if (observer_) observer_->record_outline_features(outlines, count, scratch.outline_features);
  const FeatureMap& scores =
      scratch.outline_features.predict(settings_.instance_scorer, worker, Stage::kOutlines)[0];
  for (int i = 0; i < count; ++i) outlines[i].candidate->score = scores.data[i];
}

FeatureMap OutlineDecoderState::decode_instances(const FeatureMap* maps, ThreadPool& thread_pool) {
  if (scratch_.size() < static_cast<size_t>(thread_pool.size()))
    scratch_.resize(thread_pool.size());
  interleaved_maps_.interleave_maps(maps, settings_.mask_level, thread_pool);
  make_batches();
  thread_pool.parallel_for(
      static_cast<int>(batches_.size()), 1, Stage::kWatershed,
      [&](Worker& worker, int batch, int) { generate_batch_candidates(batches_[batch], worker); });

  outlines_.clear();
  for (Batch& batch : batches_) {
    for (Candidate& candidate : batch.candidates) {
      outlines_.emplace_back().candidate = &candidate;
      outlines_.back().first_id = batch.first_id;
    }
  }
  thread_pool.parallel_for(static_cast<int>(outlines_.size()), kOutlineBatchSize, Stage::kOutlines,
                           [&](Worker& worker, int begin, int end) {
                             refine_outlines(&outlines_[begin], end - begin, worker);
                           });

  thread_pool.get_main_worker().profiler.enter_stage(Stage::kCandidates);
  selected_.clear();
  const Outline* outline = outlines_.data();
  for (const Batch& batch : batches_) {
    const std::vector<int> selected_candidates =
        suppress_non_maxima(batch.candidates, batch.basin_count, settings_.min_instance_score);
    for (int i = 0; i < static_cast<int>(batch.candidates.size()); ++i, ++outline) {
      if (selected_candidates[batch.candidates[i].basins[0]] == i) selected_.push_back(outline);
    }
  }
  std::stable_sort(selected_.begin(), selected_.end(), [](const Outline* p, const Outline* q) {
    return std::tie(p->candidate->score, p->center_y, p->center_x) <
           std::tie(q->candidate->score, q->center_y, q->center_x);
  });
  return maps[kForegroundChannel];
}

}  // namespace greenseg
