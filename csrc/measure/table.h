// The measurements of an image's objects. docs/outputs.md defines the columns.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace greenseg {

// kInteger is a dimensionless integer, such as a flag or a plane index. kXPx, kYPx and kZPx are
// coordinates. The other pixel units are sizes.
enum class Unit { kNone, kInteger, kXPx, kYPx, kZPx, kLengthPx, kAreaPx, kVolumePx };

struct Column {
  std::string quantity;
  Unit unit = Unit::kNone;
  int channel = -1;          // The measured image channel, or -1.
  bool pixels_only = false;  // True if the column has no counterpart in physical units.

  // Returns the public name, such as "area_px" or "mean_intensity_0".
  std::string get_name() const {
    std::string name = quantity;
    if (unit != Unit::kNone && unit != Unit::kInteger) name += "_px";
    if (channel >= 0) name += "_" + std::to_string(channel);
    return name;
  }
};

struct MeasurementTable {
  std::vector<Column> columns;
  std::vector<double> values;  // a row for each id

  size_t rows() const { return columns.empty() ? 0 : values.size() / columns.size(); }
  const double* row(size_t index) const { return &values[index * columns.size()]; }

  // Returns the index of the column within a row, or -1 if the table lacks it.
  int find_column(const std::string& quantity, int channel = -1) const {
    for (size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].quantity == quantity && columns[i].channel == channel)
        return static_cast<int>(i);
    }
    return -1;
  }

  // Returns the index of the column whose public name is `name`, or -1.
  int find_column_by_name(const std::string& name) const {
    for (size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].get_name() == name) return static_cast<int>(i);
    }
    return -1;
  }

  // `added` has a row for each of the table's.
  void add_columns(const std::vector<Column>& new_columns, const std::vector<double>& added) {
    std::vector<double> wider;
    wider.reserve(values.size() + added.size());
    for (size_t i = 0; i < rows(); ++i) {
      wider.insert(wider.end(), row(i), row(i) + columns.size());
      wider.insert(wider.end(), &added[i * new_columns.size()],
                   added.data() + (i + 1) * new_columns.size());
    }
    values.swap(wider), columns.insert(columns.end(), new_columns.begin(), new_columns.end());
  }

  // `value(row)` gives each entry.
  template <class Value>
  void add_column(const Column& column, Value value) {
    std::vector<double> added(rows());
    for (size_t i = 0; i < added.size(); ++i) added[i] = value(i);
    add_columns({column}, added);
  }

  void keep_rows(const std::vector<bool>& kept) {
    std::vector<double> fewer;
    for (size_t i = 0; i < kept.size(); ++i) {
      if (kept[i]) fewer.insert(fewer.end(), row(i), row(i) + columns.size());
    }
    values.swap(fewer);
  }
};

// Every table begins with these.
enum ShapeColumn { kX, kY, kAreaPx, kPerimeterPx, kMajorAxisPx, kMinorAxisPx, kSolidity };

}  // namespace greenseg
