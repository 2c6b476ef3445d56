#include "sconce/trainer/setup/memory_budget.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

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

// The number after `label` in a file or, with no label, at its start.
std::optional<std::int64_t> NumberIn(const std::string& path,
                                     std::string_view label = "") {
  std::ifstream file(path);
  for (std::string word; word != label && file >> word;) {
  }
  std::int64_t number = 0;
  if (file >> number) return number;
  return std::nullopt;
}

// Cached files count as used, but give way.
std::int64_t FreeInGroup(const std::string& folder, const char* limit,
                         const char* used, const char* cached) {
  const std::optional<std::int64_t> most = NumberIn(folder + limit);
  if (!most.has_value()) return kNoLimit;
  return *most - std::max<std::int64_t>(
                     NumberIn(folder + used).value_or(0) -
                         NumberIn(folder + "stat", cached).value_or(0),
                     0);
}

}  // namespace

std::int64_t FreeMemory() {
  constexpr std::int64_t kKib = 1024;
  return std::min(
      {NumberIn("/proc/meminfo", "MemAvailable:").value_or(kNoLimit / kKib) *
           kKib,
       FreeInGroup("/sys/fs/cgroup/memory.", "max", "current", "inactive_file"),
       FreeInGroup("/sys/fs/cgroup/memory/memory.", "limit_in_bytes",
                   "usage_in_bytes", "total_inactive_file")});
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
