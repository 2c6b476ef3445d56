// What LibTorch has no device-neutral interface for. The build takes these, and
// collectives.h, from cuda.cc or from no_cuda.cc.

#ifndef SCONCE_TRAINER_DEVICE_VENDOR_H_
#define SCONCE_TRAINER_DEVICE_VENDOR_H_

#include <c10/core/Device.h>

#include <functional>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"

namespace sconce::internal {

// Such as "NVIDIA L4, 22.0 GiB". Empty if it is not known.
std::string ProductName(at::Device device);

// As ShareInUse, if the driver can tell without a context, which would itself
// hold hundreds of MiB on a GPU that others are using.
std::optional<double> ShareInUseWithoutContext(at::Device gpu);

// Runs `work` on a CUDA device. Returns whether it made the host wait for it.
bool WaitsForDevice(absl::FunctionRef<void()> work);

// Records the kernels that `work` queues on a CUDA device, without running
// them. Returns what queues them again, on the same memory, or nothing if
// `work` failed and the device is as it was.
std::function<void()> CaptureGraph(absl::FunctionRef<void()> work);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DEVICE_VENDOR_H_
