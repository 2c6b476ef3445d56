// What a run tells of its memory.

#ifndef SCONCE_TRAINER_DEVICE_MEMORY_H_
#define SCONCE_TRAINER_DEVICE_MEMORY_H_

#include <c10/core/Device.h>

#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace sconce::internal {

// "allocated_mib", "peak_mib" and "reserved_mib". Empty for the CPU.
std::map<std::string, double> GpuMemoryMetrics(at::Device device);

// Adds what to change to an error that comes of running out of memory.
absl::Status WithMemoryRemedy(const absl::Status& status);

template <typename Value>
absl::StatusOr<Value> WithMemoryRemedy(absl::StatusOr<Value> result) {
  if (result.ok()) return result;
  return WithMemoryRemedy(result.status());
}

// LibTorch, the driver and cuBLAS each say so in their own way.
bool IsOutOfMemory(const absl::Status& status);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DEVICE_MEMORY_H_
