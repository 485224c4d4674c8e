#include "measure/intensity.h"

#include "measure/statistics.h"

namespace greenseg {
namespace {

// Measures the mean optical densities of the stains. The image must be 8-bit RGB.
class StainDensityMeasurement : public Measurement {
 public:
  StainDensityMeasurement(const Preprocessor& preprocessor, std::string prefix)
      : unmixing_(compute_unmixing_matrix(preprocessor.get_stain_matrix()->hematoxylin,
                                          preprocessor.get_stain_matrix()->second_stain)),
        has_dab_(&preprocessor.get_modality() == &kImmunostain),
        prefix_(std::move(prefix)) {}

  std::vector<Column> get_columns(const MeasurementContext&) const override {
    return {Column{prefix_ + "haematoxylin_od"},
            Column{prefix_ + (has_dab_ ? "dab_od" : "eosin_od")}};
  }

  double* measure_object(const MeasuredObject& object, const MeasurementContext& context,
                         double* row, Profiler& profiler) const override {
    const Image& image = context.image;
    if (object.mask.empty()) return std::fill_n(row, 2, NAN);  // A ring may be empty.
    static const std::array<int32_t, 256> densities = make_density_table(1);
    int64_t red = 0;
    int64_t green = 0;
    int64_t blue = 0;
    for (const Run& run : object.mask) {
      for (const uint8_t *pixel = image.get_row(run.y) + 3 * run.begin,
                         *end = pixel + 3 * (run.end - run.begin);
           pixel != end; pixel += 3) {
        red += densities[pixel[0]];
        green += densities[pixel[1]];
        blue += densities[pixel[2]];
      }
    }
    int64_t density_sums[3] = {red, green, blue};
    const int64_t area = compute_area(object.mask);
    // Relative to pure white, warm illumination would make every nucleus DAB-positive.
    if (has_dab_) {
      const Run& middle_run = object.mask[object.mask.size() / 2];
      const Rgb white = context.tissue.get_white_point(image.origin_x + middle_run.begin,
                                                       image.origin_y + middle_run.y);
      for (int channel = 0; channel < 3; ++channel)
        density_sums[channel] -= area * densities[white[channel]];
    }
    for (const ColorVector& stain_weights : unmixing_) {
      constexpr double kToBase10 = 0.4342944819032518;
      *row++ = (stain_weights[0] * density_sums[0] + stain_weights[1] * density_sums[1] +
                stain_weights[2] * density_sums[2]) *
               kToBase10 / (area * kDensityOne);
    }
    profiler.add_ops(OpCount{1, 5} * (3 * area));
    return row;
  }

 private:
  std::array<ColorVector, 2> unmixing_;
  bool has_dab_;
  std::string prefix_;
};

class IntensityMeasurement : public Measurement {
 public:
  std::vector<Column> get_columns(const MeasurementContext& context) const override {
    return make_channel_columns(context.image, {"mean_intensity", "integrated_intensity"});
  }

  double* measure_object(const MeasuredObject& object, const MeasurementContext& context,
                         double* row, Profiler& profiler) const override {
    const Image& image = context.image;
    const int64_t area = compute_area(object.mask);
    for (int channel = 0; channel < image.channel_count; ++channel) {
      const double total = image.dispatch_sample_type([&](auto type) {
        std::conditional_t<std::is_integral_v<decltype(type)>, int64_t, double> sum = 0;
        for (const Run& run : object.mask) {
          const auto* samples = image.get_samples<decltype(type)>(run.y, channel);
          for (int x = run.begin; x < run.end; ++x) sum += samples[x * image.pixel_stride];
        }
        return static_cast<double>(sum);
      });
      *row++ = total / area;
      *row++ = total;
    }
    profiler.add_ops(OpCount{1, 5} * (area * image.channel_count));
    return row;
  }
};

class RingIntensityMeasurement : public Measurement {
 public:
  std::vector<Column> get_columns(const MeasurementContext& context) const override {
    return make_channel_columns(
        context.image, {"ring_mean", "ring_median", "ring_std", "ring_max", "ring_integrated"});
  }

  double* measure_object(const MeasuredObject& ring, const MeasurementContext& context, double* row,
                         Profiler& profiler) const override {
    for (int channel = 0; channel < context.image.channel_count; ++channel) {
      const IntensityStatistics statistics =
          compute_intensity_statistics(ring.mask, context.image, channel, profiler);
      for (const double value : {statistics.mean, statistics.median, statistics.standard_deviation,
                                 statistics.max, statistics.sum})
        *row++ = value;
    }
    return row;
  }
};

}  // namespace

std::unique_ptr<Measurement> make_intensity_measurement(ParamDict&,
                                                        const Preprocessor& preprocessor) {
  if (preprocessor.get_stain_matrix())
    return std::make_unique<StainDensityMeasurement>(preprocessor, "");
  return std::make_unique<IntensityMeasurement>();
}

std::unique_ptr<Measurement> make_ring_intensity_measurement(const Preprocessor& preprocessor) {
  if (preprocessor.get_stain_matrix())
    return std::make_unique<StainDensityMeasurement>(preprocessor, "ring_");
  return std::make_unique<RingIntensityMeasurement>();
}

}  // namespace greenseg
