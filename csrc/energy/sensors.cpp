#include "energy/sensors.h"

#include <fstream>
#include <map>
#include <sstream>

#include "base/system.h"

namespace greenseg {
namespace {

constexpr int kMaxZoneCount = 16;

std::string get_system_path(const std::string& path) {
  return get_environment_variable("GREENSEG_SYSROOT") + path;
}

std::string read_first_line(const std::string& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line);
  return line.c_str();  // device tree strings end with a NUL character
}

// Parses in the classic locale, because the host program's locale may use a decimal comma.
template <class T>
std::optional<T> parse_number(const std::string& text) {
  std::istringstream stream(text);
  stream.imbue(std::locale::classic());
  T value;
  return stream >> value ? std::optional(value) : std::nullopt;
}

}  // namespace

std::string read_board_name() {
  return read_first_line(get_system_path("/proc/device-tree/model"));
}

Rapl::Rapl() {
  for (int index = 0; index < kMaxZoneCount; ++index) {
    const std::string zone_directory =
        get_system_path("/sys/class/powercap/intel-rapl:" + std::to_string(index) + "/");
    const std::string name = read_first_line(zone_directory + "name");
    if (name.empty()) break;
    const auto range_uj =
        parse_number<uint64_t>(read_first_line(zone_directory + "max_energy_range_uj"));
    // Other zones, such as the platform zone, include the packages and would count them twice.
    if (name.rfind("package", 0) == 0 && range_uj &&
        !read_first_line(zone_directory + "energy_uj").empty()) {
      zones_.push_back({zone_directory + "energy_uj", *range_uj, {}});
    }
  }
}

std::optional<double> Rapl::read_interval_joules() {
  double joules = 0;
  bool is_valid = is_readable();
  for (Zone& zone : zones_) {
    const auto current_uj = parse_number<uint64_t>(read_first_line(zone.path));
    is_valid = is_valid && current_uj && zone.previous_uj;
    if (is_valid)
      joules += 1e-6 * static_cast<double>(*current_uj - *zone.previous_uj +
                                           (*current_uj < *zone.previous_uj ? zone.range_uj : 0));
    zone.previous_uj = current_uj;
  }
  return is_valid ? std::optional(joules) : std::nullopt;
}

void Pmic::start_reading(double now_s) {
  if (last_query_time_s_ && (!watts_ || now_s - *last_query_time_s_ < 1)) return;
  last_query_time_s_ = now_s;
  query_process_.emplace("vcgencmd", "pmic_read_adc");
}

std::optional<double> Pmic::read_watts() {
  if (!query_process_) return watts_;
  // The output has lines such as "VDD_CORE_A current(7)=0.75A" and "VDD_CORE_V volt(15)=0.72V".
  std::map<std::string, double> amps, volts;
  std::istringstream lines(query_process_->read_output());
  for (std::string rail, reading; lines >> rail >> reading;) {
    const std::string value = reading.substr(reading.find('=') + 1);
    const char unit = rail.back();
    rail.pop_back();
    if (const auto number = parse_number<double>(value))
      (unit == 'A' ? amps : volts)[rail] = *number;
  }
  query_process_.reset();
  watts_.reset();
  for (const auto& [rail, current] : amps) {
    if (volts.count(rail)) watts_ = watts_.value_or(0) + current * volts[rail];
  }
  return watts_;
}

}  // namespace greenseg
