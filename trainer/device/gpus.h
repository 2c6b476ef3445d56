// A GPU is a device of LibTorch's accelerator, whichever kind that is.

#ifndef SCONCE_TRAINER_DEVICE_GPUS_H_
#define SCONCE_TRAINER_DEVICE_GPUS_H_

#include <c10/core/Device.h>

#include <cstdint>
#include <string>

namespace sconce::internal {

// Those that this process can use. It creates no context on them.
int CountGpus();

// Completes "there is no GPU, since".
std::string WhyNoGpu();

at::Device Gpu(int index);

// "cpu", or "cuda:0 (NVIDIA L4, 22.0 GiB)".
std::string DescribeDevice(at::Device device);

// How much of its memory all processes hold, from 0 to 1.
double ShareInUse(at::Device gpu);

// This process's use of a GPU's memory, in bytes.
struct GpuMemory {
  // By tensors, now and at most.
  std::int64_t allocated = 0;
  std::int64_t peak = 0;
  // With what LibTorch keeps for reuse.
  std::int64_t reserved = 0;
};

// It does not wait for the device.
GpuMemory MemoryOf(at::Device gpu);

// The bytes that no process holds.
std::int64_t FreeMemoryOf(at::Device gpu);

// Hands back what LibTorch keeps for reuse, and forgets the peak.
void ReleaseCachedMemory(at::Device gpu);

// Returns when the device has done all its work. On the CPU, at once.
void WaitFor(at::Device device);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DEVICE_GPUS_H_
