// Per-stage counters of the operations executed and the time spent.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>

namespace greenseg {

enum class Stage {
  kNormalize,
  kScale,
  kResample,
  kPlanes,
  kTrees,
  kLcsb,
  kWatershed,
  kCandidates,
  kOutlines,
  kRegions,
  kAgents,
  kLabels,
  kMeasure,
  kClasses,
  kLinking,
  kIdle,  // the time between jobs, which is never reported
};
constexpr int kStageCount = static_cast<int>(Stage::kIdle);
const char* get_stage_name(int stage);

// A multiply-add counts as two operations, and each lane of a vector instruction as one.
struct OpCount {
  uint64_t integer_ops = 0;
  uint64_t bytes = 0;  // bytes loaded and stored, including cache hits
  uint64_t flops = 0;

  OpCount& operator+=(const OpCount& other) {
    integer_ops += other.integer_ops;
    bytes += other.bytes;
    flops += other.flops;
    return *this;
  }
  OpCount operator*(uint64_t factor) const {
    return {integer_ops * factor, bytes * factor, flops * factor};
  }
};

struct Cost {
  std::array<OpCount, kStageCount + 1> op_counts{};
  std::array<double, kStageCount + 1> seconds{};  // summed over threads
  double cpu_seconds = 0;

  Cost& operator+=(const Cost& other);
  OpCount sum_op_counts() const;
};

// Accumulates one thread's operation counts and time under the most recently entered stage.
class Profiler {
 public:
  void enter_stage(Stage stage);
  void add_ops(const OpCount& ops) { cost_.op_counts[stage_] += ops; }
  // Returns the accumulated cost, and resets it to zero.
  Cost take_cost();

 private:
  Cost cost_;
  int stage_ = kStageCount;
  std::chrono::steady_clock::time_point stage_start_time_;
};

}  // namespace greenseg
