#ifndef SCONCE_TRAINER_DEVICE_COLLECTIVES_H_
#define SCONCE_TRAINER_DEVICE_COLLECTIVES_H_

#include <c10/core/Device.h>
#include <c10/util/intrusive_ptr.h>

#include <chrono>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace sconce::internal {

// NCCL's process group, for a CUDA device with an index. Throws for any other.
c10::intrusive_ptr<c10d::Backend> NewDeviceBackend(
    at::Device device, const c10::intrusive_ptr<c10d::Store>& store, int rank,
    int size, std::chrono::milliseconds timeout);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DEVICE_COLLECTIVES_H_
