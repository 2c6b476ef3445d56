#ifndef SCONCE_TRAINER_DEVICE_UPLOAD_H_
#define SCONCE_TRAINER_DEVICE_UPLOAD_H_

#include "sconce/base/tensor_dict.h"

namespace sconce::internal {

// Moves the dense CPU tensors of `batch` to `gpu`, through pinned memory and on
// a stream of their own. Work that is queued afterwards sees them.
//
// The host queues steps faster than a busy GPU runs them, so the copy overlaps
// the steps that are still queued. No batch is gathered before its turn, and
// the caller may reuse its tensors at once.
void Upload(TensorDict& batch, at::Device gpu);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DEVICE_UPLOAD_H_
