#include "base/rasterization.h"

namespace greenseg {

void fill_polygon(const Point* vertices, int vertex_count, int width, int height, RleMask& mask) {
  const auto ceil_to_row = [&](const Point& vertex) {
    return static_cast<int>(std::clamp<int64_t>((vertex.y + 255) >> 8, 0, height));
  };
  const auto [top_vertex, bottom_vertex] = std::minmax_element(
      vertices, vertices + vertex_count, [](Point a, Point b) { return a.y < b.y; });
  const int top = ceil_to_row(*top_vertex);

  // Insertion sort keeps each row's edge crossings in column order.
  struct Crossings {
    int count = 0;
    int columns[kMaxVertexCount];
    Crossings() {}
  };
  std::vector<Crossings> rows(ceil_to_row(*bottom_vertex) - top);
  for (int vertex = 0, previous = vertex_count - 1; vertex < vertex_count; previous = vertex++) {
    Point a = vertices[previous];
    Point b = vertices[vertex];
    if (a.y > b.y) std::swap(a, b);
    const int begin_y = ceil_to_row(a);
    const int end_y = ceil_to_row(b);
    if (begin_y == end_y) continue;
    const int64_t slope = (b.x - a.x) * 65536 / (b.y - a.y);
    for (int y = begin_y; y < end_y; ++y) {
      const int64_t x = a.x + (slope * (y * int64_t{256} - a.y) >> 16);
      const int column = static_cast<int>(std::clamp<int64_t>((x + 255) >> 8, 0, width));
      Crossings& row = rows[y - top];
      int i = row.count++;
      for (; i > 0 && row.columns[i - 1] > column; --i) row.columns[i] = row.columns[i - 1];
      row.columns[i] = column;
    }
  }
  mask.clear();
  for (int y = top; y < top + static_cast<int>(rows.size()); ++y) {
    const Crossings& row = rows[y - top];
    for (int i = 0; i + 1 < row.count; i += 2) {
      if (i > 0 && !mask.empty() && mask.back().y == y && mask.back().end == row.columns[i]) {
        mask.back().end = row.columns[i + 1];
      } else if (row.columns[i] < row.columns[i + 1]) {
        mask.push_back({y, row.columns[i], row.columns[i + 1]});
      }
    }
  }
}

void resample_mask_to_source(const RleMask& working_mask, const Grid& grid, const Image& image,
                             RleMask& source_mask) {
  const auto get_source_index = [](const GridAxis& axis, int working_index, int size) {
    return static_cast<int>(
        std::clamp<int64_t>(axis.get_first_source_pixel(working_index), 0, size));
  };
  source_mask.clear();
  for (auto row_begin = working_mask.begin(), row_end = row_begin; row_begin != working_mask.end();
       row_begin = row_end) {
    while (row_end != working_mask.end() && row_end->y == row_begin->y) ++row_end;
    for (int y = get_source_index(grid.y, row_begin->y, image.height);
         y < get_source_index(grid.y, row_begin->y + 1, image.height); ++y) {
      for (auto run = row_begin; run != row_end; ++run) {
        const int begin = get_source_index(grid.x, run->begin, image.width);
        const int end = get_source_index(grid.x, run->end, image.width);
        if (!source_mask.empty() && source_mask.back().y == y && source_mask.back().end == begin) {
          source_mask.back().end = end;
        } else if (begin < end) {
          source_mask.push_back({y, begin, end});
        }
      }
    }
  }
}

}  // namespace greenseg
