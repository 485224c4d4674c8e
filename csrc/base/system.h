// Wrappers for operating system calls, except those for threads, sensors and subprocesses.
#pragma once

#include <cstddef>
#include <cstdio>
#include <string>

namespace greenseg {

// Returns an empty string if the variable is not set. No other thread may modify the environment
// during the call.
std::string get_environment_variable(const char* name);

// Returns the CPU time that the calling thread has used.
double get_thread_cpu_seconds();

// Allocates pages directly from the operating system. Returns null on failure.
void* allocate_pages(size_t byte_count);
void free_pages(void* memory, size_t byte_count);

// Opens a file for binary reading. On Windows, `path` is UTF-8. Returns null and sets errno on
// failure.
std::FILE* open_file(const char* path);

// Fixes glibc's malloc thresholds for the entire process. By default, glibc releases a tile's
// arrays only to page them in again, and eventually retains a slide's arrays in every thread's
// heap.
void tune_heap();

}  // namespace greenseg
