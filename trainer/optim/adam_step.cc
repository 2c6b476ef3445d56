#include "sconce/trainer/optim/adam_step.h"

#include <ATen/ops/_foreach_add.h>
#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

#include <optional>

namespace sconce::internal {
namespace {

void CountStep(at::TensorList steps, const std::optional<at::Tensor>& skip) {
  if (skip.has_value()) {
    at::_foreach_add_(steps, 1 - *skip);
    return;
  }
  if (!steps.front().is_cpu()) {
    at::_foreach_add_(steps, 1);
    return;
  }
  // On the CPU that call costs a dispatch for each tensor.
  for (const at::Tensor& step : steps) ++*step.mutable_data_ptr<float>();
}

}  // namespace

TensorDict InitialAdamState(const at::Tensor& parameter) {
  return {{"exp_avg", at::zeros_like(parameter)},
          {"exp_avg_sq", at::zeros_like(parameter)},
          {"step", at::zeros({}, parameter.options().dtype(at::kFloat))}};
}

void StepAdam(const kernels::AdamStep& step,
              const std::optional<at::Tensor>& skip) {
  CountStep(step.steps, skip);
  if (kernels::TryAdam(step)) return;
  const auto kernel = [&](const auto&... arguments) {
    if (step.decoupled) {
      at::_fused_adamw_(arguments...);
    } else {
      at::_fused_adam_(arguments...);
    }
  };
  kernel(step.parameters, step.gradients, step.means, step.squares,
         /*max_exp_avg_sqs*/ at::TensorList(), step.steps, step.lr, step.beta1,
         step.beta2, step.weight_decay, step.eps, /*amsgrad*/ false,
         /*maximize*/ false, /*grad_scale*/ std::nullopt, skip);
}

}  // namespace sconce::internal
