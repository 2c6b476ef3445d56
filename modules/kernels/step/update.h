// What follows the backward pass, as one sweep over a list of tensors.
//
// Each returns false, having changed nothing, unless all tensors are float32 on
// the CPU, without gaps. Tensors at one place in their lists must have the same
// order in memory.

#ifndef SCONCE_MODULES_KERNELS_STEP_UPDATE_H_
#define SCONCE_MODULES_KERNELS_STEP_UPDATE_H_

#include <ATen/core/Tensor.h>

namespace sconce::internal::kernels {

struct AdamStep {
  at::TensorList parameters;
  at::TensorList gradients;
  at::TensorList means;
  at::TensorList squares;
  // Each parameter's count of updates, with this one.
  at::TensorList steps;
  double lr = 0;
  double beta1 = 0;
  double beta2 = 0;
  double eps = 0;
  double weight_decay = 0;
  // AdamW's decay, which bypasses the averages.
  bool decoupled = false;
};

bool TryAdam(const AdamStep& step);

struct SgdStep {
  at::TensorList parameters;
  at::TensorList gradients;
  // Empty without momentum.
  at::TensorList velocities;
  double lr = 0;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

bool TrySgd(const SgdStep& step);

// Scales them down to a joint norm of `max_norm`. Smaller ones are only read.
bool TryClipByNorm(at::TensorList gradients, double max_norm);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_STEP_UPDATE_H_
