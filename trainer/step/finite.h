#ifndef SCONCE_TRAINER_STEP_FINITE_H_
#define SCONCE_TRAINER_STEP_FINITE_H_

#include <torch/nn/module.h>

#include <optional>
#include <string>

#include "sconce/base/tensor_dict.h"

namespace sconce::internal {

// The name of the first parameter that is not finite, or of the first buffer
// with a NaN. Buffers may be infinite, as masks are. It looks at
// the model's tensors that were `set_aside` too. Waits for the device.
std::optional<std::string> FindNonFiniteWeight(const torch::nn::Module& model,
                                               const TensorDict& set_aside);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_STEP_FINITE_H_
