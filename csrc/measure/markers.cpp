#include "measure/markers.h"

#include "measure/statistics.h"

namespace greenseg {
namespace {

class MarkerMeasurement : public Measurement {
 public:
  std::vector<Column> get_columns(const MeasurementContext& context) const override {
    return make_channel_columns(
        context.image, {"median_intensity", "std_intensity", "max_intensity", "background"});
  }

  double* measure_object(const MeasuredObject& object, const MeasurementContext& context,
                         double* row, Profiler& profiler) const override {
    const Box box = compute_bounds(object.mask);
    for (int channel = 0; channel < context.image.channel_count; ++channel) {
      const IntensityStatistics statistics =
          compute_intensity_statistics(object.mask, context.image, channel, profiler);
      *row++ = statistics.median;
      *row++ = statistics.standard_deviation;
      *row++ = statistics.max;
      *row++ = context.background_estimator.estimate_level(box.y + box.height / 2,
                                                           box.x + box.width / 2, channel);
      profiler.add_ops({500, 2700, 400});
    }
    return row;
  }
};

}  // namespace

std::unique_ptr<Measurement> make_marker_measurement(ParamDict&, const Preprocessor& preprocessor) {
  return preprocessor.get_modality().is_single_channel ? std::make_unique<MarkerMeasurement>()
                                                       : nullptr;
}

bool has_saturated_marker(const MeasurementTable& table, int channel_count) {
  for (int channel = 0; channel < channel_count; ++channel) {
    const int median_column = table.find_column("median_intensity", channel);
    const int max_column = median_column + 2;
    const int background_column = median_column + 3;
    double max_value = 0;
    size_t saturated_count = 0;
    for (size_t i = 0; i < table.get_row_count(); ++i)
      max_value = std::max(max_value, table.get_row(i)[max_column]);
    for (size_t i = 0; i < table.get_row_count(); ++i)
      saturated_count += table.get_row(i)[median_column] == max_value &&
                         table.get_row(i)[background_column] < max_value;
    // A camera saturates at 255 or above, since it has at least 8 bits.
    if (max_value >= 255 && saturated_count >= 3 && 20 * saturated_count >= table.get_row_count())
      return true;
  }
  return false;
}

}  // namespace greenseg
