#include "sconce/trainer/device/gpus.h"

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>

#include <cstddef>
#include <optional>
#include <string>

#include "sconce/trainer/device/vendor.h"

namespace sconce::internal {
namespace {

// It has no statistics before the device's first use.
c10::DeviceAllocator& AllocatorOf(at::Device gpu) {
  at::globalContext().lazyInitDevice(gpu.type());
  return *at::getDeviceAllocator(gpu.type());
}

}  // namespace

int CountGpus() { return at::accelerator::deviceCount(); }

std::string WhyNoGpu() {
  if (!at::getAccelerator().has_value())
    return "this program was built without --config=cuda";
  return "the driver is missing or too old, or shows none (see nvidia-smi and "
         "CUDA_VISIBLE_DEVICES)";
}

at::Device Gpu(int index) {
  const std::optional<at::DeviceType> type = at::getAccelerator();
  TORCH_CHECK(type.has_value(), "there is no GPU, since ", WhyNoGpu());
  return {*type, static_cast<at::DeviceIndex>(index)};
}

std::string DescribeDevice(at::Device device) {
  const std::string product = ProductName(device);
  return product.empty() ? device.str() : device.str() + " (" + product + ")";
}

double ShareInUse(at::Device gpu) {
  if (const std::optional<double> share = ShareInUseWithoutContext(gpu))
    return *share;
  const auto [free, total] = AllocatorOf(gpu).getMemoryInfo(gpu.index());
  return 1 - static_cast<double>(free) / static_cast<double>(total);
}

GpuMemory MemoryOf(at::Device gpu) {
  constexpr auto kAllPools =
      static_cast<std::size_t>(c10::CachingAllocator::StatType::AGGREGATE);
  const auto stats = AllocatorOf(gpu).getDeviceStats(gpu.index());
  return {.allocated = stats.allocated_bytes[kAllPools].current,
          .peak = stats.allocated_bytes[kAllPools].peak,
          .reserved = stats.reserved_bytes[kAllPools].current};
}

std::int64_t FreeMemoryOf(at::Device gpu) {
  return static_cast<std::int64_t>(
      AllocatorOf(gpu).getMemoryInfo(gpu.index()).first);
}

void ReleaseCachedMemory(at::Device gpu) {
  AllocatorOf(gpu).emptyCache();
  AllocatorOf(gpu).resetPeakStats(gpu.index());
}

void WaitFor(at::Device device) {
  if (!device.is_cpu()) at::accelerator::synchronizeDevice(device.index());
}

}  // namespace sconce::internal
