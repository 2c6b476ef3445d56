#include "sconce/trainer/process_tuning.h"

#include <malloc.h>
#include <pmmintrin.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <xmmintrin.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <fstream>

namespace sconce {
namespace {

// Then addresses that are never used still count against a limit.
bool AddressesAreScarce() {
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit = {};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY)
      return true;
  }
  return std::ifstream("/proc/sys/vm/overcommit_memory").get() == '2';
}

// Grows the heap, and asks for huge pages there. These are only addresses: a
// page costs memory once it is used. A refusal changes nothing but speed.
void PutHeapOnHugePages() {
  constexpr std::size_t kMostBytes = std::size_t{4} << 30;
  const std::size_t page = sysconf(_SC_PAGESIZE);
  const std::size_t bytes =
      std::min(kMostBytes, sysconf(_SC_PHYS_PAGES) / 8 * page);
  auto* const block = static_cast<char*>(std::malloc(bytes));
  if (block == nullptr) return;
  const std::size_t skipped =
      page - reinterpret_cast<std::uintptr_t>(block) % page;
  madvise(block + skipped, bytes - page, MADV_HUGEPAGE);
  std::free(block);
}

}  // namespace

void TuneProcessForTraining() {
  constexpr int kNever = -1;
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, kNever);
  if (!AddressesAreScarce()) PutHeapOnHugePages();
  _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
}

}  // namespace sconce
