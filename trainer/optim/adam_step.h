#ifndef SCONCE_TRAINER_OPTIM_ADAM_STEP_H_
#define SCONCE_TRAINER_OPTIM_ADAM_STEP_H_

#include <ATen/core/Tensor.h>

#include <optional>

#include "sconce/base/tensor_dict.h"
#include "sconce/modules/kernels/step/update.h"  // IWYU pragma: export

namespace sconce::internal {

// Returns a parameter's means, squares and step count, in that order.
TensorDict InitialAdamState(const at::Tensor& parameter);

// Counts a step and makes it, for real parameters with dense gradients. It
// changes nothing while `skip`, a float on their device, is 1.
void StepAdam(const kernels::AdamStep& step,
              const std::optional<at::Tensor>& skip = std::nullopt);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_OPTIM_ADAM_STEP_H_
