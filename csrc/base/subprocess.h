// A child process that runs concurrently, with its standard output captured. It uses no shell.
#pragma once

#include <string>

namespace greenseg {

class Subprocess {
 public:
  // Searches PATH for `program`. On systems other than Linux, no process is started.
  Subprocess(const char* program, const char* argument);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess();

  // Blocks until the output ends. Returns an empty string if the process could not be started.
  std::string read_output();

 private:
  int pid_ = -1;
  int output_fd_ = -1;
};

}  // namespace greenseg
