#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "sconce/modules/configurable.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/optim/adam_step.h"
#include "sconce/trainer/optim/muon.pb.h"
#include "sconce/trainer/optim/optimizer.h"

namespace sconce {
namespace {

class Muon : public Optimizer, public Configurable<MuonConfig> {
 public:
  explicit Muon(const Config& config)
      : Optimizer({config.lr(), config.weight_decay()}, config.momentum()),
        Configurable(config) {}

 private:
  TensorDict InitialState(const at::Tensor& parameter) const override {
    if (config().orthogonalize() && parameter.dim() == 2 &&
        !parameter.is_complex()) {
      return {{"momentum_buffer", at::zeros_like(parameter)}};
    }
    return internal::InitialAdamState(parameter);
  }

  void Update(const Bucket& bucket, Rates rates) override {
    if (bucket.parameters.front().is_complex()) {
      Update(ViewAsReal(bucket), rates);
      return;
    }
    if (bucket.state.size() == 1) {
      for (std::size_t i = 0; i < bucket.parameters.size(); ++i) {
        UpdateMatrix(bucket.parameters[i], bucket.gradients[i],
                     bucket.state[0][i], rates);
      }
      return;
    }
    internal::StepAdam({.parameters = bucket.parameters,
                        .gradients = bucket.gradients,
                        .means = bucket.state[0],
                        .squares = bucket.state[1],
                        .steps = bucket.state[2],
                        .lr = rates.lr,
                        .beta1 = config().beta1(),
                        .beta2 = config().beta2(),
                        .eps = config().adamw_eps(),
                        .weight_decay = rates.weight_decay,
                        .decoupled = true});
  }

  void UpdateMatrix(const at::Tensor& matrix, const at::Tensor& gradient,
                    const at::Tensor& mean, Rates rates) const {
    if (matrix.numel() == 0) return;
    mean.lerp_(gradient, 1 - momentum());
    const at::Tensor direction = Orthogonalized(
        config().nesterov() ? gradient.lerp(mean, momentum()) : mean);
    const auto rows = static_cast<double>(matrix.size(0));
    const auto columns = static_cast<double>(matrix.size(1));
    const double scale = config().adjust_lr_fn() == Config::ORIGINAL
                             ? std::sqrt(std::max(rows / columns, 1.0))
                             : 0.2 * std::sqrt(std::max(rows, columns));
    matrix.mul_(1 - rates.lr * rates.weight_decay)
        .add_(direction, -rates.lr * scale);
  }

  // Brings the singular values near 1, in bfloat16 as PyTorch does.
  at::Tensor Orthogonalized(const at::Tensor& matrix) const {
    // A wide matrix has the smaller Gram matrix.
    if (matrix.size(0) > matrix.size(1)) return Orthogonalized(matrix.t()).t();
    at::Tensor x = matrix.to(at::kBFloat16);
    x = x / x.norm().clamp_min(config().eps());
    for (int i = 0; i < config().ns_steps(); ++i) {
      const at::Tensor gram = x.mm(x.t());
      const at::Tensor polynomial =
          gram.addmm(gram, gram, config().ns_b(), config().ns_c());
      x = x.addmm(polynomial, x, config().ns_a());
    }
    return x;
  }
};
SCONCE_REGISTER(Optimizer, Muon);

}  // namespace
}  // namespace sconce
