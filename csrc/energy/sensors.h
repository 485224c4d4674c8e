// The power sensors that Linux exposes. Paths are prefixed with GREENSEG_SYSROOT, if it is set.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/subprocess.h"

namespace greenseg {

// Returns the firmware's name for the board, such as "Raspberry Pi 4 Model B Rev 1.4". On a PC, the
// name is empty.
std::string read_board_name();

// Intel's and AMD's energy counters, one for each processor package.
class Rapl {
 public:
  Rapl();
  bool is_readable() const { return !zones_.empty(); }
  // Returns the energy since the previous call, or nullopt if either call failed to read a counter.
  std::optional<double> read_interval_joules();

 private:
  struct Zone {
    std::string path;
    uint64_t range_uj;  // the value at which the counter wraps
    std::optional<uint64_t> previous_uj;
  };
  std::vector<Zone> zones_;
};

// The Raspberry Pi 5's power management IC. A query requires a subprocess, so it runs at most once
// per second, concurrently with the segmentation.
class Pmic {
 public:
  void start_reading(double now_s);
  // Returns the total power of all rails in the latest reading. A failed query disables later ones.
  std::optional<double> read_watts();

 private:
  std::optional<Subprocess> query_process_;
  std::optional<double> last_query_time_s_;
  std::optional<double> watts_;
};

}  // namespace greenseg
