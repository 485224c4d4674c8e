#include "energy/energy.h"

#include <cmath>
#include <stdexcept>
#include <utility>

#include "base/number_formatting.h"

namespace greenseg {
namespace {

constexpr double kJoulesPerOperation = 5e-10;  // implied by the paper's Table 10
constexpr double kJoulesPerModelByte = 160e-12;
constexpr double kJoulesPerKwh = 3.6e6;

// `core_watts` is the board's total power under load, divided by its four cores. docs/cost.md gives
// the sources.
struct BoardProfile {
  const char* name_prefix;
  double core_watts;
  bool has_pmic = false;
};
constexpr BoardProfile kBoardProfiles[] = {
    {"Raspberry Pi 5", 9.7 / 4, true}, {"Raspberry Pi Compute Module 5", 9.7 / 4, true},
    {"Raspberry Pi 4", 5.0 / 4},       {"Raspberry Pi Compute Module 4", 4.6 / 4},
    {"Raspberry Pi 3", 5.0 / 4},       {"Raspberry Pi Compute Module 3", 5.0 / 4},
    {"Raspberry Pi Zero 2", 3.0 / 4}};
constexpr double kAssumedCoreWatts = 10;

double get_time_s() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

const BoardProfile* find_board_profile(const std::string& board) {
  for (const BoardProfile& profile : kBoardProfiles) {
    if (board.rfind(profile.name_prefix, 0) == 0) return &profile;
  }
  return nullptr;
}

}  // namespace

void check_energy_options(const EnergyOptions& options) {
  for (const auto& [name, value] :
       {std::pair{"grid_g_per_kwh: the carbon intensity", options.grid_g_per_kwh},
        {"core_watts: the power per core", options.core_watts}}) {
    if (std::isfinite(value) && value >= 0) continue;
    throw std::invalid_argument(std::string(name) + " is " + format_number(value) +
                                ", expected a finite value of 0 or more");
  }
}

double compute_equation_8_j(double op_count, double model_bytes) {
  return kJoulesPerOperation * op_count + kJoulesPerModelByte * model_bytes;
}

double compute_carbon_g(double joules, const EnergyOptions& options) {
  return joules / kJoulesPerKwh * options.grid_g_per_kwh;
}

void EnergyMonitor::start_measurement() {
  start_time_s_ = get_time_s();
  rapl_.read_interval_joules();
  if (const BoardProfile* profile = find_board_profile(board_name_); profile && profile->has_pmic)
    pmic_.start_reading(start_time_s_);
}

Energy EnergyMonitor::finish_measurement(const Cost& cost, uint64_t model_bytes,
                                         const EnergyOptions& options) {
  const double end_time_s = get_time_s();
  const double elapsed_s = end_time_s - std::exchange(start_time_s_, end_time_s);
  const OpCount ops = cost.sum_op_counts();
  const auto make_energy = [&](double joules, const std::string& method) {
    return Energy{joules, compute_carbon_g(joules, options), method,
                  compute_equation_8_j(static_cast<double>(ops.flops + ops.integer_ops),
                                       static_cast<double>(model_bytes))};
  };
  const auto estimate_energy = [&](double core_watts, const std::string& source) {
    return make_energy(
        core_watts * cost.cpu_seconds,
        "estimated (CPU time at " + format_number(core_watts) + " W per core, " + source + ")");
  };
  // Some virtual machines expose a counter that never advances.
  if (const auto joules = rapl_.read_interval_joules(); joules > 0)
    return make_energy(*joules, "measured (RAPL, whole package)");
  if (const auto watts = pmic_.read_watts())
    return make_energy(*watts * elapsed_s, "measured (PMIC, its rails only)");
  if (options.core_watts > 0) return estimate_energy(options.core_watts, "as given");
  if (const BoardProfile* profile = find_board_profile(board_name_))
    return estimate_energy(profile->core_watts, profile->name_prefix);
  return estimate_energy(kAssumedCoreWatts, "assumed");
}

}  // namespace greenseg
