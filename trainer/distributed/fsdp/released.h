// Takes a storage's memory away for a while. Its tensors keep their shapes.

#ifndef SCONCE_TRAINER_DISTRIBUTED_FSDP_RELEASED_H_
#define SCONCE_TRAINER_DISTRIBUTED_FSDP_RELEASED_H_

#include <ATen/core/Tensor.h>

#include <string>

namespace sconce::internal {

// Until Refill, whatever touches its values throws `error`.
void Release(c10::StorageImpl& storage, std::string error);

// Gives it the memory of `donor`, which is large enough and of no use
// afterwards.
void Refill(c10::StorageImpl& storage, const at::Tensor& donor);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_FSDP_RELEASED_H_
