// The energy and carbon cost of one image. It is measured if a sensor is readable, and estimated
// otherwise.
#pragma once

#include "base/profiler.h"
#include "energy/sensors.h"

namespace greenseg {

struct EnergyOptions {
  double grid_g_per_kwh = 301;
  double core_watts = 0;  // the power of one busy core; 0 selects the board's profile
};

struct Energy {
  double joules = 0;
  double carbon_g = 0;
  std::string method;
  double equation_8_j = 0;  // the NS-GUSL paper's model, with integer operations counted as FLOPs

  Energy& operator+=(const Energy& other) {
    joules += other.joules;
    carbon_g += other.carbon_g;
    equation_8_j += other.equation_8_j;
    method = other.method;
    return *this;
  }
};

// Throws std::invalid_argument if an option is negative or not finite.
void check_energy_options(const EnergyOptions& options);

double compute_equation_8_j(double op_count, double model_bytes);
double compute_carbon_g(double joules, const EnergyOptions& options);

class EnergyMonitor {
 public:
  EnergyMonitor() : board_name_(read_board_name()) {}

  void start_measurement();
  Energy finish_measurement(const Cost& cost, uint64_t model_bytes, const EnergyOptions& options);

 private:
  std::string board_name_;
  Rapl rapl_;
  Pmic pmic_;
  double start_time_s_ = 0;
};

}  // namespace greenseg
