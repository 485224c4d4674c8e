#include "base/feature_map.h"

#include <new>

#include "base/system.h"

namespace greenseg {
namespace {

// Allocations of at least this size come directly from the operating system. On the heap, a buffer
// that grew would leave a free block that is never returned to the system.
constexpr size_t kHugePageBytes = 2 << 20;

// Linux aligns a mapping of such a length to a huge page.
size_t round_up_to_huge_pages(size_t byte_count) {
  return (byte_count + kHugePageBytes - 1) / kHugePageBytes * kHugePageBytes;
}

}  // namespace

void* allocate_scratch(uint64_t byte_count) {
  if (byte_count > PTRDIFF_MAX) throw std::bad_alloc();
  if (byte_count < kHugePageBytes) return operator new(byte_count, std::align_val_t{64});
  void* memory = allocate_pages(round_up_to_huge_pages(byte_count));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void ScratchDeleter::operator()(void* memory) const {
  if (byte_count < kHugePageBytes) return operator delete(memory, std::align_val_t{64});
  free_pages(memory, round_up_to_huge_pages(byte_count));
}

}  // namespace greenseg
