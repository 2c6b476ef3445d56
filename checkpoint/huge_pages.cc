#include "sconce/checkpoint/huge_pages.h"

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

}  // namespace sconce
