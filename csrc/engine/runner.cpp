#include "engine/runner.h"

#include <cstring>
#include <numeric>

namespace greenseg {
namespace {

// Copies columns [x, x + count) of row y, and replicates edge pixels outside the map.
void copy_padded_row(const StoredMap& stored, int y, int x, int count, int8_t* output) {
  const FeatureMap& map = stored.map;
  y -= stored.top;
  x -= stored.left;
  const int8_t* row = map.get_row(y);
  const int left_padding = std::clamp(-x, 0, count);
  const int inside_count = std::clamp(map.width - (x + left_padding), 0, count - left_padding);
  // A strip's rows are too short for the hardware prefetcher, and large maps do not fit in the
  // cache.
  const int8_t* next_strip_row = map.get_row(y + kStripRows);
  for (int i = 0; i < inside_count; i += 64)
    __builtin_prefetch(next_strip_row + x + left_padding + i, 0, 2);
  std::memset(output, row[0], left_padding);
  if (inside_count > 0) std::memcpy(output + left_padding, row + x + left_padding, inside_count);
  std::memset(output + left_padding + inside_count, row[map.width - 1],
              count - left_padding - inside_count);
}

// Fills `area` with the map, resampled to the pass's level. (y, x) is the area's position at that
// level.
OpCount import_map(const Kernels& kernels, const StoredMap& map, int level_difference, Area area,
                   int y, int x) {
  int8_t first_row[2 * kStride], second_row[2 * kStride];

  const int columns = (area.column_count + kMaxLanes - 1) / kMaxLanes * kMaxLanes;
  for (int8_t* output = area.origin; output != area.origin + area.row_count * kStride;
       output += kStride, ++y) {
    if (level_difference == 0) {
      copy_padded_row(map, y, x, area.column_count, output);
    } else if (level_difference < 0) {
      copy_padded_row(map, 2 * y, 2 * x, 2 * columns, first_row);
      copy_padded_row(map, 2 * y + 1, 2 * x, 2 * columns, second_row);
      kernels.downsample_row(first_row, second_row, output, columns);
    } else {
      copy_padded_row(map, y >> 1, x / 2 - 1, columns / 2 + 2, first_row);
      copy_padded_row(map, (y >> 1) + (y & 1 ? 1 : -1), x / 2 - 1, columns / 2 + 2, second_row);
      kernels.upsample_row(first_row, second_row, output, columns / 2);
    }
  }
  const uint64_t rows = area.row_count;
  if (level_difference == 0) return OpCount{0, 2} * (rows * area.column_count);
  return (level_difference < 0 ? OpCount{10, 13} : OpCount{12, 7}) * (rows * columns);
}

// Returns the pixels of `pass` on which `roi` of the graph's outputs depends.
Box compute_required_box(const Pass& pass, const FeatureMap& input, Box roi) {
  const Box box = intersect_boxes(roi.expand(pass.halo_px), {0, 0, input.width, input.height});
  // Upsampling operates on pairs of columns, so `left` must be even.
  const int left = box.x >> pass.level & ~1;
  const int top = box.y >> pass.level;
  return {left, top, ((box.x + box.width - 1) >> pass.level) + 1 - left,
          ((box.y + box.height - 1) >> pass.level) + 1 - top};
}

// Executes one pass in strips, which are numbered from top to bottom in each block of columns.
class PassExecutor {
 public:
  PassExecutor(const Pass& pass, const std::vector<StoredMap>& maps, GraphStages stages)
      : pass_(pass), maps_(maps), stages_(stages) {
    const StoredMap& first_output = maps[pass.outputs[0].map_index];
    left_ = first_output.left;
    right_ = left_ + first_output.map.width;
    top_ = first_output.top;
    bottom_ = top_ + first_output.map.height;
    strips_per_block_ = static_cast<int>(ceil_div(bottom_ - top_, kStripRows));
  }

  int count_strips() const {
    return strips_per_block_ * static_cast<int>(ceil_div(right_ - left_, kBlockWidth));
  }

  // Runs the strips whose indices `get_next_strip` returns, until it returns -1.
  template <class StripSource>
  void run_strips(Worker& worker, StripSource get_next_strip) const {
    int8_t* arena = worker.arena.reserve(pass_.arena_bytes) + kMaxMargin * (kStride + 1);
    int previous_strip = -2;
    int slide_rows = 0;
    for (int strip; (strip = get_next_strip()) >= 0; previous_strip = strip) {
      const bool is_consecutive = strip == previous_strip + 1 && strip % strips_per_block_ > 0 &&
                                  slide_rows < kMaxSlideRows;
      slide_rows = is_consecutive ? slide_rows + kStripRows : 0;
      run_strip(strip, is_consecutive, arena + slide_rows * kStride, worker);
    }
  }

 private:
  // `is_consecutive` is true if the arena still holds the rows that overlap the strip above.
  void run_strip(int strip, bool is_consecutive, int8_t* strip_origin, Worker& worker) const {
    const int y = top_ + strip % strips_per_block_ * kStripRows;
    const int x = left_ + strip / strips_per_block_ * kBlockWidth;
    const int rows = std::min(kStripRows, bottom_ - y);
    const int columns = std::min(kBlockWidth, right_ - x);
    for (const Operation& operation : pass_.operations) {
      const Margin margin = operation.margin;
      worker.profiler.enter_stage(std::holds_alternative<ForestCode>(operation.code)
                                      ? stages_.forest_stage
                                      : stages_.feature_stage);
      const int reused_rows = is_consecutive ? 2 * margin.rows : 0;
      int8_t* corner = strip_origin - margin.rows * kStride - margin.columns;
      const Area area{corner + reused_rows * kStride, rows + 2 * margin.rows - reused_rows,
                      columns + 2 * margin.columns};
      worker.profiler.add_ops(apply_operation(operation, *worker.kernels, area,
                                              y - margin.rows + reused_rows, x - margin.columns));
    }
    worker.profiler.enter_stage(stages_.feature_stage);
    for (const Pass::Output& output : pass_.outputs) {
      for (int row = 0; row < rows; ++row) {
        const int8_t* next_strip_row = maps_[output.map_index].get_pixel(y + row + kStripRows, x);
        for (int i = 0; i < columns; i += 64) __builtin_prefetch(next_strip_row + i, 1, 2);
        std::copy_n(strip_origin + pass_.plane_offsets[output.plane] + row * kStride, columns,
                    maps_[output.map_index].get_pixel(y + row, x));
      }
      worker.profiler.add_ops(OpCount{0, 2} * (rows * columns));
    }
  }

  OpCount apply_operation(const Operation& operation, const Kernels& kernels, Area area, int y,
                          int x) const {
    const int32_t output_offset = pass_.plane_offsets[operation.first_plane];
    if (const auto* code = std::get_if<FilterCode>(&operation.code)) {
      return kernels.apply_filter(*code, area, output_offset);
    }
    if (const auto* code = std::get_if<MinMaxCode>(&operation.code)) {
      return kernels.apply_min_max(*code, area, output_offset);
    }
    if (const auto* code = std::get_if<SelectCode>(&operation.code))
      return kernels.apply_select(*code, area, output_offset);
    if (const auto* code = std::get_if<ArgmaxCode>(&operation.code))
      return kernels.apply_argmax(*code, area, output_offset);
    if (const auto* code = std::get_if<ForestCode>(&operation.code))
      return kernels.apply_forest(*code, area);
    if (const auto* code = std::get_if<LookupCode>(&operation.code))
      return apply_lookup(*code, area, output_offset);
    if (const auto* code = std::get_if<LocalBinaryPatternCode>(&operation.code))
      return apply_local_binary_pattern(*code, area, output_offset);
    const Import& import = std::get<Import>(operation.code);
    area.origin += output_offset;
    return import_map(kernels, maps_[import.map_index], import.level_difference, area, y, x);
  }

  const Pass& pass_;
  const std::vector<StoredMap>& maps_;
  GraphStages stages_;
  int left_, top_, right_, bottom_, strips_per_block_;
};

// A work-stealing scheduler. Each thread has a range of consecutive strips, and a thread whose
// range is empty steals half of the longest one.
class StripScheduler {
 public:
  StripScheduler(int strip_count, int thread_count) {
    for (int64_t i = 0; i < thread_count; ++i) {
      ranges_.push_back({static_cast<int>(strip_count * i / thread_count),
                         static_cast<int>(strip_count * (i + 1) / thread_count)});
    }
  }

  // Returns the thread's next strip, or -1 if none remains.
  int claim_strip(int thread_index) {
    const std::lock_guard<std::mutex> lock(mutex_);
    StripRange& range = ranges_[thread_index];
    if (range.size() == 0) {
      StripRange& longest =
          *std::max_element(ranges_.begin(), ranges_.end(),
                            [](StripRange a, StripRange b) { return a.size() < b.size(); });
      // Starting a new range recomputes the margins, which costs more than one strip.
      if (longest.size() < 2) return -1;
      range = {longest.begin + longest.size() / 2, longest.end};
      longest.end = range.begin;
    }
    return range.begin++;
  }

 private:
  struct StripRange {
    int begin, end;
    int size() const { return end - begin; }
  };
  std::vector<StripRange> ranges_;
  std::mutex mutex_;
};

}  // namespace

void GraphRunner::allocate_maps(const Graph& graph, const FeatureMap* inputs, Box roi) {
  maps_.resize(graph.map_levels.size());
  for (int index = 0; index < graph.input_count; ++index) maps_[index] = {inputs[index]};
  slot_offsets_.assign(graph.slot_count + 1, 0);
  for (const Pass& pass : graph.passes) {
    const Box box = compute_required_box(pass, *inputs, roi);
    for (const Pass::Output& output : pass.outputs) {
      maps_[output.map_index] = {{nullptr, box.width, box.height}, box.x, box.y};
      uint64_t& slot_bytes = slot_offsets_[graph.map_slots[output.map_index] + 1];
      slot_bytes = std::max(slot_bytes, compute_map_stride(maps_[output.map_index].map.size()));
    }
  }
  std::partial_sum(slot_offsets_.begin(), slot_offsets_.end(), slot_offsets_.begin());
  int8_t* storage = storage_.reserve(slot_offsets_.back());
  for (size_t index = graph.input_count; index < maps_.size(); ++index)
    maps_[index].map.data = storage + slot_offsets_[graph.map_slots[index]];
}

const std::vector<FeatureMap>& GraphRunner::collect_outputs(const Graph& graph, Box roi) {
  outputs_.clear();
  for (const int map_index : graph.outputs) outputs_.push_back(maps_[map_index].map);
  if (roi.width == maps_[0].map.width && roi.height == maps_[0].map.height) return outputs_;
  const FeatureMap* cropped_maps =
      cropped_outputs_.resize(static_cast<int>(outputs_.size()), roi.width, roi.height);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const StoredMap& stored = maps_[graph.outputs[i]];
    outputs_[i] = cropped_maps[i];
    copy_window(stored.map, roi.x - stored.left, roi.y - stored.top, outputs_[i]);
  }
  return outputs_;
}

const std::vector<FeatureMap>& GraphRunner::run(const Graph& graph, const FeatureMap* inputs,
                                                ThreadPool& pool, GraphStages stages,
                                                std::optional<Box> roi) {
  const Box box = roi.value_or(Box{0, 0, inputs->width, inputs->height});
  allocate_maps(graph, inputs, box);
  for (const Pass& pass : graph.passes) {
    const PassExecutor executor(pass, maps_, stages);
    StripScheduler scheduler(executor.count_strips(), pool.size());
    pool.run_job([&](Worker& worker) {
      executor.run_strips(worker, [&] { return scheduler.claim_strip(worker.index); });
    });
  }
  return collect_outputs(graph, box);
}

const std::vector<FeatureMap>& GraphRunner::run(const Graph& graph, const FeatureMap* inputs,
                                                Worker& worker, GraphStages stages) {
  const Box box{0, 0, inputs->width, inputs->height};
  allocate_maps(graph, inputs, box);
  for (const Pass& pass : graph.passes) {
    const PassExecutor executor(pass, maps_, stages);
    int strip = 0;
    executor.run_strips(worker, [&] { return strip < executor.count_strips() ? strip++ : -1; });
  }
  return collect_outputs(graph, box);
}

}  // namespace greenseg
