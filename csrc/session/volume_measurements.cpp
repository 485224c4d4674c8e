#include "session/volume_measurements.h"

#include "measure/statistics.h"

namespace greenseg {

VolumeMeasurements::VolumeMeasurements(size_t object_count, const Image& layout, int plane_count)
    : layout_(layout),
      plane_count_(plane_count),
      moments_(object_count),
      intensities_(object_count * layout.channels) {}

void VolumeMeasurements::add_run(int object_index, int z, const Run& run, const Image& plane,
                                 Meter& profiler) {
  Moments& moments = moments_[object_index];
  const int length = run.end - run.begin;
  if (moments.voxel_count == 0) moments.first_z = z;
  moments.last_z = z;
  moments.voxel_count += length;
  moments.x_sum += length * (run.begin + run.end) / 2.0;
  moments.y_sum += length * (run.y + 0.5);
  moments.z_sum += length * (z + 0.5);
  moments.touches_border |= z == 0 || z + 1 == plane_count_ || run.y == 0 ||
                            run.y + 1 == plane.height || run.begin == 0 || run.end == plane.width;
  plane.with_type([&](auto type) {
    for (int channel = 0; channel < plane.channels; ++channel) {
      Intensity& intensity = intensities_[size_t(object_index) * plane.channels + channel];
      const auto* samples = plane.samples<decltype(type)>(run.y, channel);
      for (int x = run.begin; x < run.end; ++x) {
        const double value = samples[x * plane.pitch];
        intensity.sum += value;
        intensity.square_sum += value * value;
        intensity.max = std::max(intensity.max, value);
      }
    }
  });
  profiler.add(Work{2, 10, 4} * (length * plane.channels));
}

MeasurementTable VolumeMeasurements::make_table(const std::vector<double>& confidences) const {
  MeasurementTable table;
  table.columns = {{"x", Unit::kXPx},
                   {"y", Unit::kYPx},
                   {"z", Unit::kZPx},
                   {"volume", Unit::kVolumePx},
                   {"first_z", Unit::kInteger},
                   {"last_z", Unit::kInteger},
                   {"confidence"},
                   {"touches_border", Unit::kInteger}};
  for (const Column& column : for_each_channel(
           layout_, {"mean_intensity", "integrated_intensity", "std_intensity", "max_intensity"})) {
    table.columns.push_back(column);
  }
  for (size_t i = 0; i < moments_.size(); ++i) {
    const Moments& moments = moments_[i];
    const double volume = static_cast<double>(moments.voxel_count);
    table.values.insert(
        table.values.end(),
        {moments.x_sum / volume, moments.y_sum / volume, moments.z_sum / volume, volume,
         static_cast<double>(moments.first_z), static_cast<double>(moments.last_z), confidences[i],
         moments.touches_border ? 1.0 : 0.0});
    for (int channel = 0; channel < layout_.channels; ++channel) {
      const Intensity& intensity = intensities_[i * layout_.channels + channel];
      const double mean = intensity.sum / volume;
      const double variance = std::max(intensity.square_sum / volume - mean * mean, 0.0);
      table.values.insert(table.values.end(),
                          {mean, intensity.sum, std::sqrt(variance), intensity.max});
    }
  }
  return table;
}

}  // namespace greenseg
