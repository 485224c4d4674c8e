// NeuronAlg's agents. Each ray of a nucleus has one circuit of eight spiking neurons.
// docs/neuronalg.md specifies the wiring and the currents.
#pragma once

#include <array>

#include "base/feature_map.h"
#include "base/profiler.h"
#include "base/rle_mask.h"

namespace greenseg {

constexpr int kAgentCount = 30;
// The agent count is rounded up to a multiple of the vector width.
constexpr int kAgentLanes = 32;
using AgentLanes = std::array<float, kAgentLanes>;

// The names are the paper's. L (left) is toward the center and R away from it. S senses intensity,
// E senses the mask, I is inhibitory and M is a motor neuron.
enum Neuron { kLS, kLE, kRE, kRS, kLI, kRI, kLM, kRM, kNeuronCount };
constexpr int kSensorCount = 4;

// Leaky integrate-and-fire neurons with instantaneous synapses, integrated exactly.
class AgentCircuit {
 public:
  // Simulates 5 ms with `currents`, in pA, injected into the first four neurons.
  void run_window(const AgentLanes (&currents)[kSensorCount]);

  AgentLanes spike_counts[kNeuronCount] = {};  // These are the spike counts of the last window.

 private:
  AgentLanes potentials_[kNeuronCount] = {};        // The unit is mV above the resting potential.
  AgentLanes refractory_ticks_[kNeuronCount] = {};  // Counts the remaining refractory ticks.
  AgentLanes fired_[kNeuronCount] = {};  // This is 1 if the neuron fired in the last tick.
};

// A star-convex polygon, given by its center and its radii along equally spaced rays.
struct StarPolygon {
  float y, x;
  AgentLanes radii;

  float get_ray_y(int ray, float radius) const;
  float get_ray_x(int ray, float radius) const;
};

// Returns the polygon whose radii are the mean radius of the region's boundary in each angular bin
// about its centroid.
StarPolygon fit_star_polygon(const RleMask& region);

// Moves the agents along their rays for `window_count` windows, and updates the polygon's radii.
// `labels` holds the label of every nucleus pixel.
void converge_agents(StarPolygon& polygon, const RleMask& region, const FeatureMap& intensity_map,
                     PaddedImage& labels, int window_count, Profiler& profiler);

}  // namespace greenseg
