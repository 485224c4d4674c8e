// Formats numbers for messages.
#pragma once

#include <cstdio>
#include <string>

namespace greenseg {

inline std::string format_number(double value) {
  char buffer[32];
  std::snprintf(buffer, sizeof buffer, "%g", value);
  return buffer;
}

}  // namespace greenseg
