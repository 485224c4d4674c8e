#include "base/contours.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

namespace greenseg {
namespace {

Contours sort_by_id(const Contours& contours) {
  std::vector<uint32_t> order(contours.ids.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](auto a, auto b) { return contours.ids[a] < contours.ids[b]; });
  const auto get_first_vertex = [&](uint32_t contour) {
    return contours.vertices.begin() + 2 * size_t{contours.starts[contour]};
  };
  Contours sorted;
  for (const uint32_t contour : order) {
    sorted.vertices.insert(sorted.vertices.end(), get_first_vertex(contour),
                           get_first_vertex(contour + 1));
    sorted.ids.push_back(contours.ids[contour]);
    sorted.starts.push_back(static_cast<uint32_t>(sorted.vertices.size() / 2));
  }
  return sorted;
}

}  // namespace

Contours trace_contours(const uint32_t* labels, int width, int height) {
  Contours contours;
  std::vector<bool> is_top_edge_traced(static_cast<size_t>(width) * height);
  const auto trace_contour = [&](int start_y, int start_x, uint32_t id) {
    const auto is_inside = [&](int y, int x) {
      return y >= 0 && y < height && x >= 0 && x < width && labels[ptrdiff_t{y} * width + x] == id;
    };
    // The object is to the right of the direction of travel. Where it touches itself at a corner,
    // the trace turns left, so each contour borders one background component.
    int y = start_y;
    int x = start_x;
    int dy = 0;
    int dx = 1;
    do {
      if (dx > 0) is_top_edge_traced[static_cast<size_t>(y) * width + x] = true;
      y += dy;
      x += dx;
      const bool turns_left = is_inside(y + (dy - dx - 1) / 2, x + (dx + dy - 1) / 2);
      if (!turns_left && is_inside(y + (dy + dx - 1) / 2, x + (dx - dy - 1) / 2)) continue;
      contours.vertices.insert(contours.vertices.end(), {x, y});
      std::swap(dy, dx);
      (turns_left ? dy : dx) *= -1;
    } while (y != start_y || x != start_x || dx != 1);
    contours.ids.push_back(id);
    contours.starts.push_back(static_cast<uint32_t>(contours.vertices.size() / 2));
  };
  // Most chunks of a row have no top edge, and one vector comparison detects that.
  constexpr int kChunkSize = 16;
  for (int y = 0; y < height; ++y) {
    const uint32_t* row = labels + ptrdiff_t{y} * width;
    const uint32_t* above = y > 0 ? row - width : row;
    for (int begin = 0; begin < width; begin += kChunkSize) {
      const bool may_have_edge = y == 0 || begin + kChunkSize > width ||
                                 std::memcmp(row + begin, above + begin, 4 * kChunkSize) != 0;
      for (int x = begin; may_have_edge && x < std::min(begin + kChunkSize, width); ++x) {
        if (row[x] != 0 && (y == 0 || row[x] != above[x]) &&
            !is_top_edge_traced[static_cast<size_t>(y) * width + x])
          trace_contour(y, x, row[x]);
      }
    }
  }
  return sort_by_id(contours);
}

void draw_edges(const uint32_t* labels, int width, int height, const uint8_t* colors,
                uint32_t color_count, uint8_t* rgb) {
  for (int y = 0; y < height; ++y, labels += width, rgb += ptrdiff_t{3} * width) {
    const uint32_t* above = y > 0 ? labels - width : labels;
    const uint32_t* below = y + 1 < height ? labels + width : labels;
    for (int x = 0; x < width; ++x) {
      const uint32_t id = labels[x];
      if (id != 0 && (above[x] != id || below[x] != id || labels[std::max(x - 1, 0)] != id ||
                      labels[std::min(x + 1, width - 1)] != id))
        std::copy_n(colors + size_t{3} * (std::min(id, color_count) - 1), 3, rgb + 3 * x);
    }
  }
}

RleMask rasterize_contours(const uint32_t* starts, size_t contour_count, const double* vertices,
                           Box box) {
  const auto ceil_to_pixel_center = [](double coordinate, int begin, int size) {
    return static_cast<int>(std::clamp<double>(std::ceil(coordinate - 0.5), begin, begin + size));
  };
  std::vector<std::pair<int, int>> crossings;  // (row, column)
  for (size_t contour = 0; contour < contour_count; ++contour) {
    size_t previous = starts[contour + 1] - 1;
    for (size_t i = starts[contour]; i < starts[contour + 1]; previous = i++) {
      const double* a = vertices + 2 * previous;
      const double* b = vertices + 2 * i;
      if (a[1] > b[1]) std::swap(a, b);
      const int end_y = ceil_to_pixel_center(b[1], box.y, box.height);
      for (int y = ceil_to_pixel_center(a[1], box.y, box.height); y < end_y; ++y) {
        const double x = a[0] + (b[0] - a[0]) * (y + 0.5 - a[1]) / (b[1] - a[1]);
        crossings.emplace_back(y, ceil_to_pixel_center(x, box.x, box.width));
      }
    }
  }
  std::sort(crossings.begin(), crossings.end());
  RleMask mask;
  for (size_t i = 0; i + 1 < crossings.size(); i += 2) {
    const Run run{crossings[i].first, crossings[i].second, crossings[i + 1].second};
    if (run.begin < run.end) mask.push_back(run);
  }
  return mask;
}

void fill_contours(const uint32_t* ids, const uint32_t* starts, size_t contour_count,
                   const double* vertices, uint32_t* labels, int width, int height) {
  for (size_t begin = 0, end = 0; begin < contour_count; begin = end) {
    while (end < contour_count && ids[end] == ids[begin]) ++end;
    for (const Run& run :
         rasterize_contours(starts + begin, end - begin, vertices, {0, 0, width, height})) {
      uint32_t* row = labels + ptrdiff_t{run.y} * width;
      std::replace(row + run.begin, row + run.end, 0u, ids[begin]);
    }
  }
}

}  // namespace greenseg
