// Reads a model file's little-endian values sequentially, with bounds checks.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

namespace greenseg {

struct ModelError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

[[noreturn]] inline void throw_corrupt_model(std::string_view message) {
  throw ModelError("corrupt model: " + std::string(message));
}

inline void require_valid_model(bool condition, std::string_view message) {
  if (!condition) throw_corrupt_model(message);
}

// Returns `value`, or throws ModelError if it is outside [min_value, max_value].
inline int32_t check_range(int32_t value, int32_t min_value, int32_t max_value, const char* name) {
  if (value >= min_value && value <= max_value) return value;
  throw_corrupt_model(std::string(name) + " is " + std::to_string(value) + ", expected " +
                      std::to_string(min_value) + " to " + std::to_string(max_value));
}

// Each `name` parameter identifies the value in error messages.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : remaining_(bytes) {}

  std::string_view read_bytes(uint64_t byte_count, const char* name) {
    if (byte_count > remaining_.size()) {
      throw_corrupt_model(std::string("the file ends inside ") + name + ": " +
                          std::to_string(remaining_.size()) + " bytes remain, expected " +
                          std::to_string(byte_count));
    }
    const std::string_view bytes = remaining_.substr(0, byte_count);
    remaining_.remove_prefix(byte_count);
    return bytes;
  }

  int32_t read_int32(const char* name, int32_t min_value = INT32_MIN,
                     int32_t max_value = INT32_MAX) {
    int32_t value;
    std::memcpy(&value, read_bytes(sizeof value, name).data(), sizeof value);
    return check_range(value, min_value, max_value, name);
  }

  // Reads an int32 length, and returns that many bytes.
  std::string_view read_length_prefixed_bytes(const char* name) {
    return read_bytes(read_int32(name, 0), name);
  }

  bool is_at_end() const { return remaining_.empty(); }

  void expect_end() const {
    if (is_at_end()) return;
    throw_corrupt_model(std::to_string(remaining_.size()) +
                        " unexpected bytes follow the last field, expected the end of the file");
  }

 private:
  std::string_view remaining_;
};

}  // namespace greenseg
