#include "sconce/trainer/setup/memory_budget.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <fstream>
#include <limits>
#include <string>

#include "sconce/base/cgroup.h"

namespace sconce::internal {
namespace {

constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();

std::atomic<std::int64_t> bytes_in_use = 0;
std::atomic<std::int64_t> most_bytes = kNoLimit;
std::atomic<std::int64_t> refusals = 0;

std::int64_t SizeOf(void* data) {
  return static_cast<std::int64_t>(malloc_usable_size(data));
}

// Its blocks are those of the usual allocator, since oneDNN frees through
// whichever is current.
class CountingAllocator : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    if (bytes_in_use + static_cast<std::int64_t>(bytes) > most_bytes) {
      ++refusals;
      C10_THROW_ERROR(OutOfMemoryError, "the memory budget is used up");
    }
    void* const data = c10::alloc_cpu(bytes);
    bytes_in_use += SizeOf(data);
    return {data, data, &Free, at::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return &Free; }

  void copy_data(void* to, const void* from, std::size_t count) const override {
    default_copy_data(to, from, count);
  }

 private:
  static void Free(void* data) {
    bytes_in_use -= SizeOf(data);
    c10::free_cpu(data);
  }
};

}  // namespace

std::int64_t FreeMemory() {
  constexpr std::int64_t kKib = 1024;
  std::ifstream file("/proc/meminfo");
  for (std::string word; word != "MemAvailable:" && file >> word;) {
  }
  std::int64_t kib = 0;
  return std::min(file >> kib ? kib * kKib : kNoLimit, CgroupFreeMemory());
}

MemoryBudget::MemoryBudget(std::int64_t bytes)
    : former_(c10::GetCPUAllocator()), former_refusals_(refusals) {
  // Never destroyed: tensors keep a pointer to their allocator.
  static auto* const kAllocator = new CountingAllocator();
  most_bytes = bytes_in_use + bytes;
  c10::SetCPUAllocator(kAllocator);
}

bool MemoryBudget::exceeded() const { return refusals > former_refusals_; }

MemoryBudget::~MemoryBudget() {
  c10::SetCPUAllocator(former_);
  most_bytes = kNoLimit;
}

}  // namespace sconce::internal
