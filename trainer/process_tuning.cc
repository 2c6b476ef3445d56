#include "sconce/trainer/process_tuning.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>
#include <c10/core/impl/alloc_cpu.h>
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
#include <memory>
#include <mutex>
#include <unordered_map>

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

// glibc's aligned allocation cuts slivers off each block. Small objects settle
// in them, and a freed block is then too short for the next of its own size.
// So large tensors take plain blocks, and are aligned within them.
class UnsplitAllocator final : public c10::Allocator {
 public:
  // It is never destroyed, since tensors keep a pointer to their allocator.
  static UnsplitAllocator& Get() {
    static auto* const kAllocator = new UnsplitAllocator();
    return *kAllocator;
  }

  c10::DataPtr allocate(std::size_t bytes) override {
    constexpr std::size_t kLeastBytes = 1 << 17;
    std::size_t room = bytes + c10::gAlignment;
    void* const block =
        bytes >= kLeastBytes && room > bytes ? std::malloc(room) : nullptr;
    // LibTorch's own call also reports a lack of memory.
    void* data = block != nullptr ? block : c10::alloc_cpu(bytes);
    if (block == nullptr) return {data, data, &c10::free_cpu, at::kCPU};
    std::align(c10::gAlignment, bytes, data, room);
    const std::scoped_lock lock(mutex_);
    blocks_[data] = block;
    return {data, data, &Free, at::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return &Free; }

  void copy_data(void* to, const void* from, std::size_t count) const override {
    default_copy_data(to, from, count);
  }

 private:
  // oneDNN also frees here what LibTorch's allocator gave it.
  static void Free(void* data) {
    const std::scoped_lock lock(Get().mutex_);
    const auto block = Get().blocks_.extract(data);
    std::free(block.empty() ? data : block.mapped());
  }

  std::mutex mutex_;
  std::unordered_map<void*, void*> blocks_;
};

}  // namespace

void TuneProcessForTraining() {
  constexpr int kNever = -1;
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, kNever);
  c10::SetCPUAllocator(&UnsplitAllocator::Get());
  if (!AddressesAreScarce()) PutHeapOnHugePages();
  _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
}

}  // namespace sconce
