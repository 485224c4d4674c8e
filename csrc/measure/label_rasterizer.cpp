#include "measure/label_rasterizer.h"

#include <tuple>

#include "base/disjoint_sets.h"

namespace greenseg {
namespace {

constexpr int kGrainSize = 32;
constexpr int kBandPixels = 1 << 16;

void fill_run(uint32_t* labels, int width, const Run& run, uint32_t id) {
  std::fill_n(labels + ptrdiff_t{run.y} * width + run.begin, run.end - run.begin, id);
}

// This must be inlined, because GCC removes calls to a function that only prefetches.
[[gnu::always_inline]] inline void prefetch_region(const RleMask& runs, const Image& image,
                                                   const uint32_t* labels) {
  const ptrdiff_t pixel_bytes = image.pixel_stride * static_cast<int>(image.sample_type);
  for (const Run& run : runs) {
    for (const int x : {run.begin, run.end - 1}) {
      __builtin_prefetch(labels + ptrdiff_t{run.y} * image.width + x);
      __builtin_prefetch(image.get_row(run.y) + x * pixel_bytes);
    }
  }
}

// Returns whether the object is unoccluded and has one run per row, each connected to the last.
// Most objects are of this type.
bool is_simple_and_unoccluded(const RleMask& runs, const uint32_t* labels, int width,
                              uint32_t label) {
  uint32_t mismatch_bits = 0;
  for (const Run& run : runs) {
    const uint32_t* row = labels + ptrdiff_t{run.y} * width;
    for (int x = run.begin; x < run.end; ++x) mismatch_bits |= row[x] ^ label;
  }
  for (size_t i = 1; i < runs.size(); ++i) {
    const Run& above = runs[i - 1];
    const Run& run = runs[i];
    mismatch_bits |= (run.y != above.y + 1) | (run.begin >= above.end) | (above.begin >= run.end);
  }
  return mismatch_bits == 0;
}

// Sets `visible` to the parts of `rasterized` whose pixels still have the value `label`.
void find_visible_runs(const std::vector<Run>& rasterized, const uint32_t* labels, int width,
                       uint32_t label, std::vector<Run>& visible) {
  visible.clear();
  for (const Run& run : rasterized) {
    const uint32_t* row = labels + ptrdiff_t{run.y} * width;
    for (int x = run.begin; x < run.end; ++x) {
      const int begin = x;
      while (x < run.end && row[x] == label) ++x;
      if (x > begin) visible.push_back({run.y, begin, x});
    }
  }
}

void keep_largest_component(const std::vector<Run>& runs, std::vector<Run>& largest_runs,
                            std::vector<Run>& discarded_runs, DisjointSets& sets,
                            std::vector<int>& areas) {
  sets.reset(runs.size());
  for_each_adjacent_run_pair(runs, 0, [&](int upper, int lower) { sets.merge_sets(upper, lower); });
  areas.assign(runs.size(), 0);
  for (size_t i = 0; i < runs.size(); ++i) areas[sets.find_root(i)] += runs[i].end - runs[i].begin;
  const auto largest = std::max_element(areas.begin(), areas.end()) - areas.begin();
  largest_runs.clear();
  discarded_runs.clear();
  for (size_t i = 0; i < runs.size(); ++i)
    (sets.find_root(i) == largest ? largest_runs : discarded_runs).push_back(runs[i]);
}

}  // namespace

MeasurementTable LabelRasterizer::rasterize_and_measure(const DecoderState& decoder_state,
                                                        const Grid& grid,
                                                        const MeasurementContext& context,
                                                        const Measurements& measurements,
                                                        uint32_t* labels, ThreadPool& thread_pool) {
  const Image& image = context.image;
  MeasurementTable table;
  for (const auto& measurement : measurements) {
    for (const Column& column : measurement->get_columns(context)) table.columns.push_back(column);
  }
  const int width = image.width;
  const int count = decoder_state.get_instance_count();
  const size_t column_count = table.columns.size();
  if (nuclei_.size() < static_cast<size_t>(count)) nuclei_.resize(count);
  thread_pool.parallel_for(
      count, kGrainSize, Stage::kLabels, [&](Worker& worker, int begin, int end) {
        for (int i = begin; i < end; ++i) {
          decoder_state.rasterize_instance(i, grid, image, nuclei_[i].runs);
          // The highest label wins, so the result does not depend on the order of writing.
          nuclei_[i].id = i + 1;
          worker.profiler.add_ops(
              OpCount{720 + 30 * nuclei_[i].runs.size(), 40 * nuclei_[i].runs.size()});
        }
      });

  // The objects are processed from top to bottom, so that labels and pixels stay in the cache.
  order_.clear();
  int max_row_span = 0;
  for (int i = 0; i < count; ++i) {
    const RleMask& runs = nuclei_[i].runs;
    nuclei_[i].discarded_runs.clear();
    if (runs.empty()) continue;
    order_.push_back(i);
    nuclei_[i].top = runs.front().y;
    max_row_span = std::max(max_row_span, runs.back().y - runs.front().y);
  }
  std::sort(order_.begin(), order_.end(),
            [&](int a, int b) { return nuclei_[a].top < nuclei_[b].top; });
  const int band_height = std::max(kBandPixels / width, max_row_span) + 1;
  thread_pool.parallel_for(
      image.height, band_height, Stage::kLabels, [&](Worker& worker, int begin, int end) {
        const size_t pixel_count = static_cast<size_t>(end - begin) * width;
        std::fill_n(labels + ptrdiff_t{begin} * width, pixel_count, 0);
        worker.profiler.add_ops(OpCount{1, 4} * pixel_count);
        auto next = std::partition_point(order_.begin(), order_.end(), [&](int i) {
          return nuclei_[i].top < begin - max_row_span;
        });
        for (; next != order_.end() && nuclei_[*next].top < end; ++next) {
          const uint32_t label = nuclei_[*next].id;
          for (const Run& run : nuclei_[*next].runs) {
            if (run.y < begin || run.y >= end) continue;
            uint32_t* row = labels + ptrdiff_t{run.y} * width;
            for (int x = run.begin, last = run.end; x < last; ++x) row[x] = std::max(row[x], label);
          }
        }
      });

  std::vector<double> row_values(count * column_count);
  const int nonempty_count = static_cast<int>(order_.size());
  thread_pool.parallel_for(
      nonempty_count, kGrainSize, Stage::kMeasure, [&](Worker& worker, int begin, int end) {
        std::vector<Run> visible;
        std::vector<int> areas;
        DisjointSets sets;
        for (int order_index = begin; order_index < end; ++order_index) {
          Nucleus* nucleus = &nuclei_[order_[order_index]];
          if (order_index + 1 < end)
            prefetch_region(nuclei_[order_[order_index + 1]].runs, image, labels);
          if (!is_simple_and_unoccluded(nucleus->runs, labels, width, nucleus->id)) {
            const int64_t full_area = compute_area(nucleus->runs);
            find_visible_runs(nucleus->runs, labels, width, nucleus->id, visible);
            keep_largest_component(visible, nucleus->runs, nucleus->discarded_runs, sets, areas);
            if (100 * int64_t{compute_area(nucleus->runs)} <
                full_area * decoder_state.get_min_visible_percent()) {
              nucleus->discarded_runs = visible;
              nucleus->runs.clear();
            }
          }
          if (nucleus->runs.empty()) continue;
          const MeasuredObject object{nucleus->runs,
                                      decoder_state.compute_confidence(nucleus->id - 1)};
          double* row = &row_values[(nucleus->id - 1) * column_count];
          for (const auto& measurement : measurements)
            row = measurement->measure_object(object, context, row, worker.profiler);
        }
      });

  assign_ids(count);
  for (const int i : order_)
    table.values.insert(table.values.end(), &row_values[i * column_count],
                        row_values.data() + (i + 1) * column_count);
  for (int i = 0; i < count; ++i) {
    for (const Run& run : nuclei_[i].discarded_runs) fill_run(labels, width, run, 0);
  }
  thread_pool.parallel_for(
      static_cast<int>(order_.size()), kGrainSize, Stage::kLabels,
      [&](Worker& worker, int begin, int end) {
        for (int row = begin; row < end; ++row) {
          for (const Run& run : get_mask(row)) fill_run(labels, width, run, row + 1);
          // The cost covers writing, checking and renumbering each label.
          worker.profiler.add_ops(OpCount{2, 16} * compute_area(get_mask(row)));
        }
      });
  return table;
}

void LabelRasterizer::assign_ids(int count) {
  order_.clear();
  for (int i = 0; i < count; ++i) {
    if (!nuclei_[i].runs.empty()) order_.push_back(i);
  }
  std::sort(order_.begin(), order_.end(), [&](int a, int b) {
    const Run& p = nuclei_[a].runs.front();
    const Run& q = nuclei_[b].runs.front();
    return std::tie(p.y, p.begin) < std::tie(q.y, q.begin);
  });
  uint32_t id = 0;
  for (const int i : order_) nuclei_[i].id = ++id;
}

const std::vector<int>& LabelRasterizer::assign_objects(std::vector<RleMask> objects,
                                                        uint32_t* labels, int width) {
  nuclei_ = std::vector<Nucleus>(objects.size());
  for (size_t i = 0; i < objects.size(); ++i) nuclei_[i].runs = std::move(objects[i]);
  assign_ids(static_cast<int>(objects.size()));
  for (const Nucleus& nucleus : nuclei_) {
    for (const Run& run : nucleus.runs) fill_run(labels, width, run, nucleus.id);
  }
  return order_;
}

void LabelRasterizer::filter_objects(const std::vector<bool>& keep_mask, uint32_t* labels,
                                     int width) {
  uint32_t count = 0;
  for (size_t row = 0; row < keep_mask.size(); ++row) {
    if (keep_mask[row]) ++count;
    if (count == row + 1) continue;
    for (const Run& run : get_mask(row)) fill_run(labels, width, run, keep_mask[row] ? count : 0);
    if (keep_mask[row]) order_[count - 1] = order_[row];
  }
  order_.resize(count);
}

}  // namespace greenseg
