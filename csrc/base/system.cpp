#include "base/system.h"

#include <cerrno>
#include <cstdlib>
#include <ctime>

#if defined(_WIN32)
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#else
#include <sys/mman.h>
#endif
#if defined(__GLIBC__)
#include <malloc.h>
#endif

namespace greenseg {

std::string get_environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

#if defined(_WIN32)

// The resolution is one scheduler tick, about 16 ms.
double get_thread_cpu_seconds() {
  FILETIME creation_time{};
  FILETIME exit_time{};
  FILETIME kernel_time{};
  FILETIME user_time{};
  GetThreadTimes(GetCurrentThread(), &creation_time, &exit_time, &kernel_time, &user_time);
  const auto convert_to_seconds = [](FILETIME file_time) {
    return (file_time.dwHighDateTime * 0x1p32 + file_time.dwLowDateTime) / 1e7;
  };
  return convert_to_seconds(kernel_time) + convert_to_seconds(user_time);
}

void* allocate_pages(size_t byte_count) {
  return VirtualAlloc(nullptr, byte_count, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void free_pages(void* memory, size_t) { VirtualFree(memory, 0, MEM_RELEASE); }

std::FILE* open_file(const char* path) {
  const auto convert_to_utf16 = [&](wchar_t* out, int capacity) {
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, out, capacity);
  };
  const int length = convert_to_utf16(nullptr, 0);
  if (length == 0) {
    errno = EILSEQ;
    return nullptr;
  }
  std::wstring wide_path(length, 0);
  convert_to_utf16(wide_path.data(), length);
  return _wfopen(wide_path.c_str(), L"rb");
}

#else

double get_thread_cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

void* allocate_pages(size_t byte_count) {
  void* memory =
      mmap(nullptr, byte_count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
#if defined(MADV_HUGEPAGE)
  madvise(memory, byte_count, MADV_HUGEPAGE);  // avoids thousands of page faults on first use
#endif
  return memory;
}

void free_pages(void* memory, size_t byte_count) { munmap(memory, byte_count); }

std::FILE* open_file(const char* path) { return std::fopen(path, "rb"); }

#endif

void tune_heap() {
#if defined(__GLIBC__)
  mallopt(M_MMAP_THRESHOLD, 12 << 20);
  mallopt(M_TRIM_THRESHOLD, 24 << 20);
#endif
}

}  // namespace greenseg
