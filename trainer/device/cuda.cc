// All of Sconce's code that needs CUDA's headers.

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "sconce/trainer/device/collectives.h"
#include "sconce/trainer/device/vendor.h"

namespace sconce::internal {
namespace {

// CUDA keeps an error, and LibTorch would blame its next kernel for it.
bool Succeeded(cudaError_t result) {
  if (result != cudaSuccess) static_cast<void>(cudaGetLastError());
  return result == cudaSuccess;
}

// NVML's nvmlMemory_t.
struct NvmlMemory {
  std::uint64_t total = 0;
  std::uint64_t free = 0;
  std::uint64_t used = 0;
};

// NVML comes with the driver, so it cannot be linked on a machine without one.
template <typename... Arguments>
bool CallNvml(const char* name, Arguments... arguments) {
  static void* const kLibrary = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  void* const function = kLibrary == nullptr ? nullptr : dlsym(kLibrary, name);
  return function != nullptr &&
         reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

}  // namespace

std::string ProductName(at::Device device) {
  cudaDeviceProp properties = {};
  if (!device.is_cuda() ||
      !Succeeded(cudaGetDeviceProperties(&properties, device.index())))
    return "";
  return absl::StrFormat(
      "%s, %.1f GiB", properties.name,
      static_cast<double>(properties.totalGlobalMem) / (1 << 30));
}

std::optional<double> ShareInUseWithoutContext(at::Device gpu) {
  // NVML numbers the GPUs in its own way, and ignores CUDA_VISIBLE_DEVICES.
  std::array<char, 32> bus = {};
  if (!gpu.is_cuda() ||
      !Succeeded(cudaDeviceGetPCIBusId(bus.data(), bus.size(), gpu.index())) ||
      !CallNvml("nvmlInit_v2"))
    return std::nullopt;
  const absl::Cleanup shut_down = [] { CallNvml("nvmlShutdown"); };
  void* handle = nullptr;
  NvmlMemory memory;
  if (!CallNvml("nvmlDeviceGetHandleByPciBusId_v2", bus.data(), &handle) ||
      !CallNvml("nvmlDeviceGetMemoryInfo", handle, &memory) ||
      memory.total == 0)
    return std::nullopt;
  return static_cast<double>(memory.used) / static_cast<double>(memory.total);
}

c10::intrusive_ptr<c10d::Backend> NewDeviceBackend(
    at::Device device, const c10::intrusive_ptr<c10d::Store>& store, int rank,
    int size, std::chrono::milliseconds timeout) {
  TORCH_CHECK(device.is_cuda(), "processes on ", device,
              " cannot train together, since NCCL serves only CUDA devices");
  const auto options = c10d::ProcessGroupNCCL::Options::create();
  options->timeout = timeout;
  auto backend =
      c10::make_intrusive<c10d::ProcessGroupNCCL>(store, rank, size, options);
  // A barrier has no tensor to take its device from, and would guess.
  backend->setBoundDeviceId(device);
  return backend;
}

}  // namespace sconce::internal
