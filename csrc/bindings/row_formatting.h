// Formats measurements and outlines as text. It is in C++ because a slide has millions of values.
#pragma once

#include <string>

#include "base/contours.h"

namespace greenseg {

// A cell's format is a decimal count from 0 to kMaxDecimalCount, or one of the negative constants.
constexpr int kMaxDecimalCount = 6;
constexpr int kSignificantDigitsFormat = -1;  // Writes at least seven significant digits.
constexpr int kOutlineFormat = -2;  // Writes the row's closed contours as nested JSON arrays.

struct CellSpec {
  std::string prefix;
  int format;
  std::vector<std::string> categories;  // If it is not empty, the cell's value is an index into it.
};

// Writes each row as its cells followed by `row_suffix`. A numeric cell consumes the next element
// of `values`. The k-th outline cell of row i writes the contours with id i + 1 in `outlines[k]`.
// A NaN is written as an empty string, and `skip_nan` omits its prefix too. The output does not
// depend on the locale.
std::string format_rows(const std::vector<CellSpec>& cells, const std::string& row_suffix,
                        const double* values, size_t row_count,
                        const std::vector<Contours>& outlines, bool skip_nan);

}  // namespace greenseg
