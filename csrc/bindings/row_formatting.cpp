#include "bindings/row_formatting.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>

namespace greenseg {
namespace {

void append_number(double value, int decimal_count, std::string& text) {
  static constexpr int64_t kPowersOfTen[kMaxDecimalCount + 1] = {1,     10,     100,    1000,
                                                                 10000, 100000, 1000000};
  if (std::isnan(value)) return;
  char digits[48];
  char* end = digits;
  if (decimal_count == kSignificantDigitsFormat && value == std::floor(value)) decimal_count = 0;
  if (decimal_count == kSignificantDigitsFormat && std::abs(value) >= 1)
    decimal_count = std::abs(value) < 1e4 ? 6 : 3;
  if (decimal_count == kSignificantDigitsFormat || std::abs(value) > 1e12) {
    end += std::snprintf(digits, sizeof digits, "%.10g", value);
    std::replace(digits, end, ',', '.');
  } else {
    const int64_t scale = kPowersOfTen[decimal_count];
    const int64_t scaled_value = std::llrint(std::abs(value) * scale);
    if (value < 0 && scaled_value > 0) *end++ = '-';
    end = std::to_chars(end, end + 20, scaled_value / scale).ptr;
    if (decimal_count > 0) {
      // Adding `scale` writes a leading 1, which preserves the fraction's leading zeros. The
      // decimal point then overwrites it.
      char* decimal_point = end;
      end = std::to_chars(end, end + 20, scale + scaled_value % scale).ptr;
      *decimal_point = '.';
    }
  }
  text.append(digits, end);
}

void append_contour(const Contours& contours, size_t contour_index, std::string& text) {
  const uint32_t first_vertex = contours.starts[contour_index];
  const uint32_t end_vertex = contours.starts[contour_index + 1];
  for (uint32_t index = first_vertex; index <= end_vertex && first_vertex < end_vertex; ++index) {
    const int32_t* vertex =
        &contours.vertices[2 * size_t{index < end_vertex ? index : first_vertex}];
    char digits[32] = {index == first_vertex ? '[' : ',', '['};
    char* end = std::to_chars(digits + 2, digits + 14, vertex[0]).ptr;
    *end++ = ',';
    end = std::to_chars(end, end + 12, vertex[1]).ptr;
    *end++ = ']';
    text.append(digits, end - digits);
  }
  text += ']';
}

}  // namespace

std::string format_rows(const std::vector<CellSpec>& cells, const std::string& row_suffix,
                        const double* values, size_t row_count,
                        const std::vector<Contours>& outlines, bool skip_nan) {
  std::string text;
  text.reserve(16 * row_count * cells.size());
  std::vector<size_t> next_contour_indices(outlines.size());
  for (size_t row = 0; row < row_count; ++row) {
    size_t outline_index = 0;
    for (const CellSpec& cell : cells) {
      if (cell.format == kOutlineFormat) {
        const Contours& contours = outlines.at(outline_index);
        size_t& contour_index = next_contour_indices[outline_index++];
        text += cell.prefix;
        for (char delimiter = '[';
             contour_index < contours.ids.size() && contours.ids[contour_index] == row + 1;
             delimiter = ',') {
          text += delimiter;
          append_contour(contours, contour_index++, text);
        }
        text += ']';
      } else if (const double value = *values++; !(skip_nan && std::isnan(value))) {
        text += cell.prefix;
        if (cell.categories.empty()) {
          append_number(value, cell.format, text);
        } else {
          text += cell.categories.at(static_cast<size_t>(std::max(0.0, value)));
        }
      }
    }
    text += row_suffix;
  }
  return text;
}

}  // namespace greenseg
