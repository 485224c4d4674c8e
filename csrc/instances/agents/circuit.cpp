#include "instances/agents/circuit.h"

#include <cmath>

namespace greenseg {
namespace {

// The membrane has a time constant of 10 ms, a capacitance of 250 pF, a threshold 15 mV above rest
// and a refractory period of 2 ms. One tick is 0.5 ms.
constexpr int kTicksPerWindow = 10;
constexpr float kDecay = 0.95122942f;                   // exp(-0.5 / 10)
constexpr float kMillivoltsPerPicoamp = 0.0019508230f;  // Per tick: 10 / 250 * (1 - kDecay).
constexpr float kThresholdMv = 15;
constexpr float kRefractoryTicks = 4;
// A spike changes the postsynaptic potential by these amounts, one tick later.
constexpr float kExcitationMv = 16;
constexpr float kInhibitionMv = -8;

constexpr float kMaxCurrentPa = 3000;
constexpr float kEdgeIntensityFraction = 3.f / 8;
constexpr float kSensingDistancePx = 10;  // This is the paper's sd, in working pixels.
// An agent moves this far per spike of difference between its two motor neurons.
constexpr float kStepPerSpikePx = 0.5f;
// An agent oscillates about its equilibrium, so its position is averaged over the final windows.
constexpr int kAveragedWindowCount = 10;

struct Direction {
  float y, x;
};

const std::array<Direction, kAgentCount>& get_ray_directions() {
  static const auto table = [] {
    // Adjacent rays are 12 degrees apart.
    constexpr double kCosine = 0.9781476007338057;
    constexpr double kSine = 0.20791169081775934;
    std::array<Direction, kAgentCount> directions;
    double y = 0;
    double x = 1;
    for (Direction& direction : directions) {
      direction = {static_cast<float>(y), static_cast<float>(x)};
      const double next_y = y * kCosine + x * kSine;
      x = x * kCosine - y * kSine;
      y = next_y;
    }
    return directions;
  }();
  return table;
}

float sample_bilinear(const FeatureMap& map, float y, float x) {
  y = std::clamp(y, 0.f, map.height - 1.f);
  x = std::clamp(x, 0.f, map.width - 1.f);
  const int top = static_cast<int>(y);
  const int left = static_cast<int>(x);
  const int right = std::min(left + 1, map.width - 1);
  const auto interpolate_row = [&](const int8_t* row) {
    return row[left] + (row[right] - row[left]) * (x - left);
  };
  const float upper = interpolate_row(map.get_row(top));
  return upper + (interpolate_row(map.get_row(top + 1)) - upper) * (y - top);
}

float clamp_to_unit_range(float value) { return std::clamp(value, 0.f, 1.f); }

}  // namespace

float StarPolygon::get_ray_y(int ray, float radius) const {
  return y + get_ray_directions()[ray].y * radius;
}
float StarPolygon::get_ray_x(int ray, float radius) const {
  return x + get_ray_directions()[ray].x * radius;
}

void AgentCircuit::run_window(const AgentLanes (&currents)[kSensorCount]) {
  AgentLanes inputs[kNeuronCount];
  for (int neuron = 0; neuron < kNeuronCount; ++neuron) spike_counts[neuron].fill(0);
  for (int neuron = 0; neuron < kSensorCount; ++neuron) {
    for (int agent = 0; agent < kAgentLanes; ++agent)
      inputs[neuron][agent] = currents[neuron][agent] * kMillivoltsPerPicoamp;
  }
  for (int tick = 0; tick < kTicksPerWindow; ++tick) {
    for (int agent = 0; agent < kAgentLanes; ++agent) {
      inputs[kLI][agent] = kExcitationMv * fired_[kLS][agent];
      inputs[kRI][agent] = kExcitationMv * fired_[kRS][agent];
      inputs[kLM][agent] = kExcitationMv * (fired_[kLE][agent] + fired_[kRS][agent]) +
                           kInhibitionMv * fired_[kLI][agent];
      inputs[kRM][agent] = kExcitationMv * (fired_[kRE][agent] + fired_[kLS][agent]) +
                           kInhibitionMv * fired_[kRI][agent];
    }
    for (int neuron = 0; neuron < kNeuronCount; ++neuron) {
      for (int agent = 0; agent < kAgentLanes; agent += 4) {
        typedef float Float4 __attribute__((vector_size(16), aligned(4), may_alias));
        const auto as_vector = [&](AgentLanes& lanes) -> Float4& {
          return *reinterpret_cast<Float4*>(&lanes[agent]);
        };
        const Float4 zero{};
        const Float4 refractory_ticks = as_vector(refractory_ticks_[neuron]);
        const Float4 potential = refractory_ticks > 0 ? zero
                                                      : as_vector(potentials_[neuron]) * kDecay +
                                                            as_vector(inputs[neuron]);
        const auto fires = potential >= kThresholdMv;
        as_vector(potentials_[neuron]) = fires ? zero : potential;
        as_vector(refractory_ticks_[neuron]) =
            fires ? zero + kRefractoryTicks : refractory_ticks - 1;
        as_vector(fired_[neuron]) = fires ? zero + 1 : zero;
        as_vector(spike_counts[neuron]) += as_vector(fired_[neuron]);
      }
    }
  }
}

StarPolygon fit_star_polygon(const RleMask& region) {
  int64_t sum_y = 0;
  int64_t sum_x = 0;
  for_each_pixel(region, [&](int y, int x) {
    sum_y += y;
    sum_x += x;
  });
  const double area = compute_area(region);
  StarPolygon polygon{static_cast<float>(sum_y / area), static_cast<float>(sum_x / area), {}};
  PaddedImage mask(compute_bounds(region));
  mask.fill(region, 1);
  int counts[kAgentCount] = {};
  for_each_pixel(region, [&](int y, int x) {
    if (mask.at(y - 1, x) & mask.at(y + 1, x) & mask.at(y, x - 1) & mask.at(y, x + 1)) return;
    const float dy = y - polygon.y;
    const float dx = x - polygon.x;
    const auto bin = std::max_element(get_ray_directions().begin(), get_ray_directions().end(),
                                      [&](Direction a, Direction b) {
                                        return a.y * dy + a.x * dx < b.y * dy + b.x * dx;
                                      }) -
                     get_ray_directions().begin();
    polygon.radii[bin] += std::sqrt(dy * dy + dx * dx) + 0.5f;
    ++counts[bin];
  });
  // A small nucleus has fewer boundary pixels than bins, so an empty bin copies the previous
  // radius.
  const int fullest_bin = static_cast<int>(std::max_element(counts, counts + kAgentCount) - counts);
  for (int step = 0, bin = fullest_bin, previous_bin = fullest_bin; step < kAgentCount;
       ++step, previous_bin = bin, bin = (bin + 1) % kAgentCount) {
    polygon.radii[bin] =
        counts[bin] > 0 ? polygon.radii[bin] / counts[bin] : polygon.radii[previous_bin];
  }
  return polygon;
}

void converge_agents(StarPolygon& polygon, const RleMask& region, const FeatureMap& intensity_map,
                     PaddedImage& labels, int window_count, Profiler& profiler) {
  if (window_count == 0) return;
  int64_t sum = 0;
  for_each_pixel(region, [&](int y, int x) { sum += intensity_map.get_row(y)[x] - kZeroLevel; });
  const float gain = compute_area(region) / std::max(static_cast<float>(sum), 1.f);
  const auto sample_equalized_intensity = [&](int ray, float radius) {
    return clamp_to_unit_range((sample_bilinear(intensity_map, polygon.get_ray_y(ray, radius),
                                                polygon.get_ray_x(ray, radius)) -
                                kZeroLevel) *
                               gain);
  };
  const int label = labels.at(region[0].y, region[0].begin);
  const auto is_in_other_nucleus = [&](int ray, float radius) {
    const int sampled_label =
        labels.at(static_cast<int>(std::clamp(polygon.get_ray_y(ray, radius) + 0.5f, 0.f,
                                              intensity_map.height - 1.f)),
                  static_cast<int>(std::clamp(polygon.get_ray_x(ray, radius) + 0.5f, 0.f,
                                              intensity_map.width - 1.f)));
    return sampled_label != 0 && sampled_label != label;
  };

  AgentCircuit circuit;
  AgentLanes positions = polygon.radii;
  AgentLanes mean_positions{};
  AgentLanes currents[kSensorCount] = {};
  for (int remaining_windows = window_count; remaining_windows > 0; --remaining_windows) {
    for (int agent = 0; agent < kAgentCount; ++agent) {
      const float displacement =
          (positions[agent] - polygon.radii[agent]) / (kSensingDistancePx / 2);
      const float intensity = sample_equalized_intensity(agent, positions[agent]);
      const bool is_intruding = is_in_other_nucleus(agent, positions[agent]);
      currents[kLS][agent] = is_intruding ? 0 : kMaxCurrentPa * intensity;
      currents[kRS][agent] = is_intruding ? kMaxCurrentPa * intensity : 0;
      currents[kLE][agent] =
          kMaxCurrentPa * (kEdgeIntensityFraction +
                           (1 - kEdgeIntensityFraction) * clamp_to_unit_range(displacement - 1));
      currents[kRE][agent] = kMaxCurrentPa * clamp_to_unit_range(-displacement - 1);
    }
    circuit.run_window(currents);
    for (int agent = 0; agent < kAgentCount; ++agent) {
      positions[agent] =
          std::max(positions[agent] + kStepPerSpikePx * (circuit.spike_counts[kRM][agent] -
                                                         circuit.spike_counts[kLM][agent]),
                   0.5f);
      if (remaining_windows <= kAveragedWindowCount)
        mean_positions[agent] += positions[agent] / std::min(window_count, kAveragedWindowCount);
    }
  }
  polygon.radii = mean_positions;
  profiler.add_ops(OpCount{2, 1} * compute_area(region));
  profiler.add_ops(OpCount{20, 40 + 36 * kNeuronCount * kTicksPerWindow,
                           60 + (10 * kNeuronCount + 10) * kTicksPerWindow} *
                   (kAgentLanes * window_count));
}

}  // namespace greenseg
