#include "engine/patches.h"

#include <array>

#include "base/deterministic_math.h"

namespace greenseg {
namespace {

// An accumulator holds a patch count in its top 4 bits, and the sum of probabilities below them.
constexpr uint32_t kPatchCountUnit = 1 << 28;

// Returns the 24-bit fixed-point probability of each int8 log-odds, indexed by log-odds + 128.
const std::array<uint32_t, 256>& get_probability_table() {
  static const auto table = [] {
    std::array<uint32_t, 256> values;
    for (int i = 0; i < 256; ++i)
      values[i] =
          static_cast<uint32_t>((1 << 24) / (1 + compute_exp((128 - i) / double{kLogitScale})));
    return values;
  }();
  return table;
}

int8_t find_nearest_log_odds(uint32_t probability) {
  const auto& table = get_probability_table();
  const auto above = std::lower_bound(table.begin() + 1, table.end() - 1, probability);
  return static_cast<int8_t>(above - table.begin() - 128 -
                             (2 * probability < above[-1] + above[0] ? 1 : 0));
}

}  // namespace

std::vector<PatchSpan> compute_patch_spans(PatchLayout layout, int length, int64_t first_index) {
  const int stride = layout.side - layout.overlap;
  std::vector<PatchSpan> spans;
  for (int begin = -static_cast<int>(first_index % stride);; begin += stride) {
    spans.push_back({std::max(begin, 0), std::min(begin + layout.side, length)});
    if (begin + layout.side >= length) return spans;
  }
}

std::vector<FeatureMap> PatchRunner::run(const Graph& graph, const FeatureMap* inputs,
                                         const Grid& grid, PatchLayout layout, ThreadPool& pool) {
  const int width = grid.x.count;
  const int output_count = static_cast<int>(graph.outputs.size());
  const FeatureMap* outputs = outputs_.resize(output_count, width, grid.y.count);
  uint32_t* accumulators = accumulators_.reserve(grid.size());
  std::fill_n(accumulators, grid.size(), 0);
  if (scratch_.size() < static_cast<size_t>(pool.size())) scratch_.resize(pool.size());
  const std::vector<PatchSpan> spans_x = compute_patch_spans(layout, width, grid.x.first_index);
  const std::vector<PatchSpan> spans_y =
      compute_patch_spans(layout, grid.y.count, grid.y.first_index);
  const int overlap = layout.overlap;
  const uint32_t* probability_table = get_probability_table().data() + 128;
  std::mutex stitch_mutex;
  const int patch_count = static_cast<int>(spans_x.size() * spans_y.size());
  pool.parallel_for(patch_count, 1, Stage::kPlanes, [&](Worker& worker, int patch, int) {
    const PatchSpan x = spans_x[patch % spans_x.size()];
    const PatchSpan y = spans_y[patch / spans_x.size()];
    Scratch& scratch = scratch_[worker.index];
    const FeatureMap* patch_inputs =
        scratch.inputs.resize(graph.input_count, x.end - x.begin, y.end - y.begin);
    for (int i = 0; i < graph.input_count; ++i)
      copy_window(inputs[i], x.begin, y.begin, patch_inputs[i]);
    const std::vector<FeatureMap>& patch_outputs =
        scratch.runner.run(graph, patch_inputs, worker, {Stage::kPlanes, Stage::kTrees});

    const std::lock_guard<std::mutex> lock(stitch_mutex);
    for (int row = y.begin; row < y.end; ++row) {
      const int8_t* log_odds = patch_outputs[0].get_row(row - y.begin);
      uint32_t* accumulator_row = accumulators + ptrdiff_t{row} * width + x.begin;
      for (int i = 0; i < patch_inputs->width; ++i)
        accumulator_row[i] += kPatchCountUnit + probability_table[log_odds[i]];
      // Each pixel is copied from exactly one patch, so the order of the patches does not matter.
      const int skipped_columns = x.begin > 0 ? overlap : 0;
      for (int i = 0; i < output_count && (y.begin == 0 || row >= y.begin + overlap); ++i) {
        std::copy_n(patch_outputs[i].get_row(row - y.begin) + skipped_columns,
                    patch_inputs->width - skipped_columns,
                    outputs[i].get_row(row) + x.begin + skipped_columns);
      }
    }
    worker.profiler.add_ops(OpCount{4, 24} * patch_inputs->size());
  });
  pool.get_main_worker().profiler.enter_stage(Stage::kPlanes);
  for (size_t i = 0; i < grid.size(); ++i) {
    if (accumulators[i] >= 2 * kPatchCountUnit)
      outputs[0].data[i] = find_nearest_log_odds(accumulators[i] % kPatchCountUnit /
                                                 (accumulators[i] / kPatchCountUnit));
  }
  return {outputs, outputs + output_count};
}

}  // namespace greenseg
