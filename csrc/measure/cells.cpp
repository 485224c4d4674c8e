#include "measure/cells.h"

#include <cmath>

namespace greenseg {
namespace {

// Writes, for each row of the nucleus and each column of `box`, the squared horizontal distance to
// the nucleus, limited to `max_squared_distance`.
void compute_row_distances(const RleMask& nucleus, Box box, int radius_px,
                           int16_t max_squared_distance, std::vector<int16_t>& squared_distances) {
  const int top = nucleus.front().y;
  squared_distances.assign(size_t(nucleus.back().y - top + 1) * box.width, max_squared_distance);
  for (const Run& run : nucleus) {
    int16_t* row = &squared_distances[size_t(run.y - top) * box.width];
    const int begin = run.begin - box.x;
    const int end = run.end - box.x;
    std::fill(row + begin, row + end, 0);
    for (int step = 1; step <= radius_px; ++step) {
      for (const int x : {begin - step, end - 1 + step}) {
        if (x >= 0 && x < box.width) row[x] = std::min<int16_t>(row[x], step * step);
      }
    }
  }
}

void add_ratio_columns(MeasurementTable& table, int channel_count) {
  std::vector<Column> columns;
  std::vector<double> values(table.get_row_count() * 2 * channel_count);
  for (int channel = 0; channel < channel_count; ++channel) {
    columns.push_back({"ratio", Unit::kNone, channel});
    columns.push_back({"net_ratio", Unit::kNone, channel});
    const int nucleus_column = table.find_column("mean_intensity", channel);
    const int ring_column = table.find_column("ring_mean", channel);
    const int background_column = table.find_column("background", channel);
    for (size_t i = 0; i < table.get_row_count(); ++i) {
      const double* row = table.get_row(i);
      double* output = &values[2 * (i * channel_count + channel)];
      for (const double baseline : {0.0, row[background_column]})
        *output++ = row[ring_column] > baseline
                        ? (row[nucleus_column] - baseline) / (row[ring_column] - baseline)
                        : NAN;
    }
  }
  table.add_columns(columns, values);
}

}  // namespace

std::vector<RleMask> CellExpander::expand_nuclei(const LabelRasterizer& rasterizer,
                                                 const MeasurementContext& context, double width_px,
                                                 const Measurement& intensity,
                                                 MeasurementTable& table, ThreadPool& thread_pool) {
  const int width = context.image.width;
  const int height = context.image.height;
  const int count = static_cast<int>(table.get_row_count());
  const int radius_px = static_cast<int>(width_px);
  const auto max_squared_distance = static_cast<int16_t>(width_px * width_px + 1);
  std::vector<Box> boxes;
  for (int i = 0; i < count; ++i)
    boxes.push_back(intersect_boxes(compute_bounds(rasterizer.get_mask(i)).expand(radius_px),
                                    {0, 0, width, height}));
  int16_t* squared_distances = squared_distances_.reserve(context.image.size());
  uint32_t* nearest_labels = nearest_labels_.reserve(context.image.size());

  const int band_height = static_cast<int>(ceil_div(height, thread_pool.size()));
  thread_pool.parallel_for(
      height, band_height, Stage::kMeasure, [&](Worker& worker, int begin, int end) {
        std::fill(squared_distances + ptrdiff_t{begin} * width,
                  squared_distances + ptrdiff_t{end} * width, max_squared_distance);
        std::fill(nearest_labels + ptrdiff_t{begin} * width,
                  nearest_labels + ptrdiff_t{end} * width, 0);
        std::vector<int16_t> row_distances, distance_buffer;
        for (int i = 0; i < count; ++i) {
          const Box box = intersect_boxes(boxes[i], {0, begin, width, end - begin});
          if (box.empty()) continue;
          const RleMask& nucleus = rasterizer.get_mask(i);
          const int top = nucleus.front().y;
          const int bottom = nucleus.back().y;
          const int box_width = box.width;
          compute_row_distances(nucleus, box, radius_px, max_squared_distance, row_distances);
          for (int y = box.y; y < box.y + box.height; ++y) {
            distance_buffer.assign(box_width, max_squared_distance);
            int16_t* __restrict nucleus_distances = distance_buffer.data();
            for (int source_y = std::max(y - radius_px, top);
                 source_y <= std::min(y + radius_px, bottom); ++source_y) {
              const int16_t* source_row = &row_distances[size_t(source_y - top) * box_width];
              const auto dy_squared = static_cast<int16_t>((source_y - y) * (source_y - y));
              for (int x = 0; x < box_width; ++x)
                nucleus_distances[x] =
                    std::min<int16_t>(nucleus_distances[x], source_row[x] + dy_squared);
            }
            int16_t* __restrict min_distances = squared_distances + ptrdiff_t{y} * width + box.x;
            uint32_t* __restrict label_row = nearest_labels + ptrdiff_t{y} * width + box.x;
            for (int x = 0; x < box_width; ++x) {
              label_row[x] = nucleus_distances[x] < min_distances[x] ? i + 1 : label_row[x];
              min_distances[x] = std::min(nucleus_distances[x], min_distances[x]);
            }
          }
          worker.profiler.add_ops(OpCount{4u * radius_px + 5, 12u * radius_px + 20} *
                                  (uint64_t(box_width) * box.height));
        }
      });

  std::vector<Column> columns = intensity.get_columns(context);
  columns.insert(columns.begin(), Column{"ring_area", Unit::kAreaPx, -1, /*pixels_only=*/true});
  std::vector<double> values(count * columns.size());
  std::vector<RleMask> cells(count);
  thread_pool.parallel_for(count, 32, Stage::kMeasure, [&](Worker& worker, int begin, int end) {
    for (int i = begin; i < end; ++i) {
      const RleMask assigned_pixels = make_mask(boxes[i], [&](int y, int x) {
        return nearest_labels[ptrdiff_t{y} * width + x] == static_cast<uint32_t>(i + 1);
      });
      // Between two close nuclei, an isolated pixel can be disconnected from the rest of its cell.
      const Run& first_run = rasterizer.get_mask(i).front();
      for (RleMask& component : find_components(assigned_pixels, 1)) {
        if (contains_pixel(component, first_run.y, first_run.begin))
          cells[i] = std::move(component);
      }
      const RleMask ring = subtract_mask(cells[i], rasterizer.get_mask(i));
      double* row = &values[i * columns.size()];
      *row = compute_area(ring);
      intensity.measure_object({ring, 0}, context, row + 1, worker.profiler);
      worker.profiler.add_ops(OpCount{2, 4} * (uint64_t(boxes[i].width) * boxes[i].height));
    }
  });
  table.add_columns(columns, values);
  if (table.find_column("background", 0) >= 0)
    add_ratio_columns(table, context.image.channel_count);
  return cells;
}

}  // namespace greenseg
