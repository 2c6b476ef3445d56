// What LibTorch has no device-neutral interface for. The build takes these, and
// collectives.h, from cuda.cc or from no_cuda.cc.

#ifndef SCONCE_TRAINER_DEVICE_VENDOR_H_
#define SCONCE_TRAINER_DEVICE_VENDOR_H_

#include <c10/core/Device.h>

#include <optional>
#include <string>

namespace sconce::internal {

// Such as "NVIDIA L4, 22.0 GiB". Empty if it is not known.
std::string ProductName(at::Device device);

// As ShareInUse, if the driver can tell without a context, which would itself
// hold hundreds of MiB on a GPU that others are using.
std::optional<double> ShareInUseWithoutContext(at::Device gpu);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DEVICE_VENDOR_H_
