// The rule that grades nuclei as negative or positive for a marker.
#pragma once

#include "measure/table.h"
#include "preprocess/modality.h"

namespace greenseg {

struct PositiveRule {
  std::string column;              // This is the thresholded column; empty means nuclear DAB.
  std::vector<double> thresholds;  // There are 0, 1, or 3 (for the grades 1+, 2+ and 3+).

  // Throws std::invalid_argument if the rule is invalid for `modality`.
  void validate_for_modality(const Modality& modality) const;

  // Returns this rule or, if it has no thresholds, the default rule of `modality` where one exists.
  PositiveRule resolve_defaults(const Modality& modality) const;

  // Adds the column "positive", which is the number of thresholds that each object exceeds.
  void add_grade_column(MeasurementTable& table) const;
};

}  // namespace greenseg
