#ifndef SCONCE_TOOLS_SMOKE_CLI_PEAK_MEMORY_H_
#define SCONCE_TOOLS_SMOKE_CLI_PEAK_MEMORY_H_

#include <ATen/DeviceAccelerator.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>
#include <c10/core/impl/alloc_cpu.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace sconce::internal::smoke {

// LibTorch keeps no statistics for the CPU, so this allocator does. Each
// block's size lies just before it.
class CountingAllocator : public c10::Allocator {
 public:
  // Makes this the CPU's allocator for the rest of the process.
  static void Install() {
    static auto* const kAllocator = new CountingAllocator();
    c10::SetCPUAllocator(kAllocator, std::numeric_limits<std::uint8_t>::max());
  }

  static std::int64_t peak() { return peak_; }

  c10::DataPtr allocate(std::size_t size) override {
    if (size == 0) return {nullptr, nullptr, &Free, at::kCPU};
    auto* const block =
        static_cast<std::int64_t*>(c10::alloc_cpu(size + c10::gAlignment));
    *block = static_cast<std::int64_t>(size);
    const std::int64_t now = held_ += *block;
    std::int64_t seen = peak_;
    while (seen < now && !peak_.compare_exchange_weak(seen, now)) {
    }
    return {block + kHeader, block + kHeader, &Free, at::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return &Free; }

  void copy_data(void* to, const void* from, std::size_t size) const override {
    default_copy_data(to, from, size);
  }

 private:
  static constexpr std::size_t kHeader = c10::gAlignment / sizeof(std::int64_t);

  static void Free(void* data) {
    if (data == nullptr) return;
    std::int64_t* const block = static_cast<std::int64_t*>(data) - kHeader;
    held_ -= *block;
    c10::free_cpu(block);
  }

  // NOLINTBEGIN(readability-identifier-naming): they are private members.
  static inline std::atomic<std::int64_t> held_ = 0;
  static inline std::atomic<std::int64_t> peak_ = 0;
  // NOLINTEND(readability-identifier-naming)
};

// Returns the most bytes that tensors have held at once. `device` has an index,
// unless it is the CPU, whose count starts with CountingAllocator::Install.
inline std::int64_t PeakMemory(at::Device device) {
  if (device.is_cpu()) return CountingAllocator::peak();
  constexpr auto kAllPools =
      static_cast<std::size_t>(c10::CachingAllocator::StatType::AGGREGATE);
  return at::accelerator::getDeviceStats(device.index())
      .allocated_bytes[kAllPools]
      .peak;
}

}  // namespace sconce::internal::smoke

#endif  // SCONCE_TOOLS_SMOKE_CLI_PEAK_MEMORY_H_
