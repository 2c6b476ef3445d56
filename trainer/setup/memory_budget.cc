#include "sconce/trainer/setup/memory_budget.h"

#include <c10/core/CPUAllocator.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <fstream>
#include <limits>
#include <mutex>
#include <string>
#include <unordered_map>

#include "sconce/base/cgroup.h"

namespace sconce::internal {
namespace {

constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();

std::atomic<std::int64_t> bytes_in_use = 0;
std::atomic<std::int64_t> most_bytes = kNoLimit;
std::atomic<std::int64_t> refusals = 0;

// Its blocks are those of the usual allocator, since oneDNN frees through
// whichever is current.
class CountingAllocator : public c10::Allocator {
 public:
  // It is never destroyed, since tensors keep a pointer to their allocator.
  static CountingAllocator& Get() {
    static auto* const kAllocator = new CountingAllocator();
    return *kAllocator;
  }

  c10::DataPtr allocate(std::size_t bytes) override {
    if (bytes_in_use + static_cast<std::int64_t>(bytes) > most_bytes) {
      ++refusals;
      C10_THROW_ERROR(OutOfMemoryError, "the memory budget is used up");
    }
    void* const data = usual_->raw_allocate(bytes);
    const std::scoped_lock lock(mutex_);
    bytes_in_use += sizes_[data] = static_cast<std::int64_t>(bytes);
    return {data, data, &Free, at::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return &Free; }

  void copy_data(void* to, const void* from, std::size_t count) const override {
    default_copy_data(to, from, count);
  }

 private:
  static void Free(void* data) {
    const std::scoped_lock lock(Get().mutex_);
    if (const auto size = Get().sizes_.extract(data))
      bytes_in_use -= size.mapped();
    Get().usual_->raw_deallocate(data);
  }

  c10::Allocator* usual_ = c10::GetCPUAllocator();
  std::mutex mutex_;
  std::unordered_map<void*, std::int64_t> sizes_;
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
  most_bytes = bytes_in_use + bytes;
  c10::SetCPUAllocator(&CountingAllocator::Get());
}

bool MemoryBudget::exceeded() const { return refusals > former_refusals_; }

MemoryBudget::~MemoryBudget() {
  c10::SetCPUAllocator(former_);
  most_bytes = kNoLimit;
}

}  // namespace sconce::internal
