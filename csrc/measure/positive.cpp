#include "measure/positive.h"

#include <cmath>

#include "base/number_formatting.h"

namespace greenseg {

void PositiveRule::validate_for_modality(const Modality& modality) const {
  if (thresholds.empty()) return;
  if (column.empty() && &modality != &kImmunostain) {
    throw std::invalid_argument(modality.is_single_channel
                                    ? "the positive rule names no channel; a rule for fluorescence "
                                      "needs a channel, as in GFP>1200"
                                    : "the positive rule is for DAB, but this model measures no "
                                      "DAB; expected a model for immunostains");
  }
  const auto is_finite = [](double value) { return std::isfinite(value); };
  if ((thresholds.size() != 1 && thresholds.size() != 3) ||
      !std::all_of(thresholds.begin(), thresholds.end(), is_finite) ||
      !std::is_sorted(thresholds.begin(), thresholds.end(), std::less_equal<>())) {
    std::string values;
    for (const double threshold : thresholds)
      values += (values.empty() ? "" : ", ") + format_number(threshold);
    throw std::invalid_argument(
        "the positive rule has the thresholds " + values +
        ", expected one finite threshold, or three increasing ones for 1+, 2+ and 3+");
  }
}

PositiveRule PositiveRule::resolve_defaults(const Modality& modality) const {
  if (!thresholds.empty() || &modality != &kImmunostain) return *this;
  return {"", {0.2, 0.4, 0.6}};  // These are QuPath's defaults.
}

void PositiveRule::add_grade_column(MeasurementTable& table) const {
  if (thresholds.empty()) return;
  const std::string column_name = column.empty() ? "dab_od" : column;
  const int column_index = table.find_column_by_name(column_name);
  if (column_index < 0) {
    throw std::invalid_argument(
        "the positive rule is for the column " + column_name +
        ", which is not measured; expected a column of the measurement table");
  }
  table.add_column({"positive", Unit::kInteger}, [&](size_t row) {
    const auto first_not_exceeded =
        std::lower_bound(thresholds.begin(), thresholds.end(), table.get_row(row)[column_index]);
    return static_cast<double>(first_not_exceeded - thresholds.begin());
  });
}

}  // namespace greenseg
