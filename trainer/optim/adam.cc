#include <ATen/ops/_foreach_add.h>
#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

#include <optional>
#include <type_traits>

#include "sconce/modules/configurable.h"
#include "sconce/modules/kernels/step/update.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/device/skips_on_device.h"
#include "sconce/trainer/optim/adam.pb.h"
#include "sconce/trainer/optim/optimizer.h"

namespace sconce {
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

template <typename ConfigProto>
class Adam : public Optimizer,
             public internal::SkipsOnDevice,
             public Configurable<ConfigProto> {
 public:
  explicit Adam(const ConfigProto& config)
      : Optimizer({config.lr(), config.weight_decay()}, config.beta1()),
        Configurable<ConfigProto>(config) {}

 private:
  TensorDict InitialState(const at::Tensor& parameter) const override {
    return {{"exp_avg", at::zeros_like(parameter)},
            {"exp_avg_sq", at::zeros_like(parameter)},
            {"step", at::zeros({}, parameter.options().dtype(at::kFloat))}};
  }

  void Update(const Bucket& bucket, Rates rates) override {
    const auto& steps = bucket.state[2];
    CountStep(steps, skip_flag());
    const ConfigProto& config = this->config();
    if (internal::kernels::TryAdam(
            {.parameters = bucket.parameters,
             .gradients = bucket.gradients,
             .means = bucket.state[0],
             .squares = bucket.state[1],
             .steps = steps,
             .lr = rates.lr,
             .beta1 = momentum(),
             .beta2 = config.beta2(),
             .eps = config.eps(),
             .weight_decay = rates.weight_decay,
             .decoupled = std::is_same_v<ConfigProto, AdamWConfig>})) {
      return;
    }
    const auto kernel = [](const auto&... arguments) {
      if constexpr (std::is_same_v<ConfigProto, AdamWConfig>) {
        at::_fused_adamw_(arguments...);
      } else {
        at::_fused_adam_(arguments...);
      }
    };
    kernel(bucket.parameters, bucket.gradients, bucket.state[0],
           bucket.state[1],
           /*max_exp_avg_sqs*/ at::TensorList(), steps, rates.lr, momentum(),
           config.beta2(), rates.weight_decay, config.eps(), /*amsgrad*/ false,
           /*maximize*/ false, /*grad_scale*/ std::nullopt, skip_flag());
  }
};
SCONCE_REGISTER(Optimizer, Adam<AdamConfig>);
SCONCE_REGISTER(Optimizer, Adam<AdamWConfig>);

}  // namespace
}  // namespace sconce
