#include <ATen/ops/_fused_sgd.h>
#include <ATen/ops/zeros_like.h>

#include <cstddef>
#include <optional>

#include "sconce/config/validate.h"
#include "sconce/modules/kernels/step/update.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/device/skips_on_device.h"
#include "sconce/trainer/optim/optimizer.h"
#include "sconce/trainer/optim/sgd.pb.h"

namespace sconce {
namespace {

absl::Status CheckNesterov(const SgdConfig& config) {
  if (!config.nesterov() || config.momentum() > 0) return absl::OkStatus();
  return absl::InvalidArgumentError("nesterov needs momentum above 0");
}

[[maybe_unused]] const bool kChecked = RegisterConfigCheck(CheckNesterov);

class Sgd : public Optimizer,
            public ElementwiseOptimizer,
            public internal::SkipsOnDevice {
 public:
  using Config = SgdConfig;

  explicit Sgd(const Config& config)
      : Optimizer({config.lr(), config.weight_decay()},
                  config.momentum() > 0 ? std::optional(config.momentum())
                                        : std::nullopt),
        nesterov_(config.nesterov()) {}

 private:
  TensorDict InitialState(const at::Tensor& parameter) const override {
    if (!has_momentum()) return {};
    return {{"momentum_buffer", at::zeros_like(parameter)}};
  }

  // Momentum and decay move every row.
  bool TakesSparseGradients(Rates rates) const override {
    return !has_momentum() && rates.weight_decay == 0;
  }

  // Without dampening, a buffer of zeros makes the first step like any other.
  void Update(const Bucket& bucket, Rates rates) override {
    if (bucket.parameters.front().is_complex()) {
      Update(ViewAsReal(bucket), rates);
      return;
    }
    if (bucket.gradients.front().is_sparse()) {
      if (skip_flag().has_value() && skip_flag()->item<float>() != 0) return;
      for (std::size_t i = 0; i < bucket.parameters.size(); ++i)
        bucket.parameters[i].add_(bucket.gradients[i], -rates.lr);
      return;
    }
    const at::TensorList velocities =
        momentum() == 0 ? at::TensorList() : bucket.state[0];
    if (internal::kernels::TrySgd({.parameters = bucket.parameters,
                                   .gradients = bucket.gradients,
                                   .velocities = velocities,
                                   .lr = rates.lr,
                                   .momentum = momentum(),
                                   .weight_decay = rates.weight_decay,
                                   .nesterov = nesterov_})) {
      return;
    }
    // LibTorch's kernel for the CPU leaves most 16-bit numbers unchanged.
    if (const at::Tensor& first = bucket.parameters.front();
        first.is_cpu() && at::isReducedFloatingType(first.scalar_type())) {
      for (std::size_t i = 0; i < bucket.parameters.size(); ++i) {
        const at::Tensor& parameter = bucket.parameters[i];
        at::Tensor step =
            bucket.gradients[i].add(parameter, rates.weight_decay);
        if (!velocities.empty()) {
          velocities[i].mul_(momentum()).add_(step);
          step =
              nesterov_ ? step.add(velocities[i], momentum()) : velocities[i];
        }
        parameter.add_(step, -rates.lr);
      }
      return;
    }
    at::_fused_sgd_(bucket.parameters, bucket.gradients, velocities,
                    rates.weight_decay, momentum(), rates.lr, /*dampening=*/0,
                    nesterov_, /*maximize=*/false, /*is_first_step=*/false,
                    /*grad_scale=*/std::nullopt, skip_flag());
  }

  bool nesterov_;
};
SCONCE_REGISTER(Optimizer, Sgd);

}  // namespace
}  // namespace sconce
