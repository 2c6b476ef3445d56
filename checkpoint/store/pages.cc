#include "sconce/checkpoint/store/pages.h"

#include <sys/mman.h>

#include <memory>

namespace sconce {

void PreferHugePages(std::span<char> memory) {
  void* start = memory.data();
  std::size_t size = memory.size();
  if (std::align(kHugePageBytes, kHugePageBytes, start, size) == nullptr)
    return;
  // Only a hint: a kernel that refuses it gives small pages.
  madvise(start, size / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
}

void MapPagesNow(std::span<char> memory) {
  constexpr std::size_t kPageBytes = 4096;
  // MADV_POPULATE_WRITE, which the pinned system headers are too old to have.
  constexpr int kPopulateWrite = 23;
  void* start = memory.data();
  std::size_t size = memory.size();
  if (std::align(kPageBytes, kPageBytes, start, size) == nullptr) return;
  madvise(start, size, kPopulateWrite);
}

}  // namespace sconce
