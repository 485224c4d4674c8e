// Whether the edge of the picture cuts an object.
#pragma once

#include "measure/measurement.h"

namespace greenseg {

class Border : public Measurement {
 public:
  std::vector<Column> columns(const Scene&) const override {
    return {Column{"touches_border", Unit::kInteger}};
  }
  double* measure(const Object& object, const Scene& scene, double* row, Meter&) const override {
    const Box own = bounds_of(object.runs), inner = overlap(own, scene.picture.grown(-1));
    *row = inner.width < own.width || inner.height < own.height;
    return row + 1;
  }
};

inline std::unique_ptr<Measurement> border_for(Fields&, const Input&) {
  return std::make_unique<Border>();
}

}  // namespace greenseg
