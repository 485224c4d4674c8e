#include "base/profiler.h"

#include <utility>

namespace greenseg {

const char* get_stage_name(int stage) {
  static const char* const kStageNames[kStageCount] = {
      "normalise", "scale",   "resample", "planes", "trees",   "lcsb",    "watershed", "candidates",
      "outlines",  "regions", "agents",   "labels", "measure", "classes", "linking"};
  return kStageNames[stage];
}

Cost& Cost::operator+=(const Cost& other) {
  for (int stage = 0; stage < kStageCount; ++stage) {
    op_counts[stage] += other.op_counts[stage];
    seconds[stage] += other.seconds[stage];
  }
  return *this;
}

OpCount Cost::sum_op_counts() const {
  OpCount sum;
  for (int stage = 0; stage < kStageCount; ++stage) sum += op_counts[stage];
  return sum;
}

void Profiler::enter_stage(Stage stage) {
  if (static_cast<int>(stage) == stage_) return;
  const auto now = std::chrono::steady_clock::now();
  cost_.seconds[stage_] += std::chrono::duration<double>(now - stage_start_time_).count();
  stage_ = static_cast<int>(stage);
  stage_start_time_ = now;
}

Cost Profiler::take_cost() {
  enter_stage(Stage::kIdle);
  return std::exchange(cost_, Cost{});
}

}  // namespace greenseg
