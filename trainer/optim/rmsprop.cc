#include <ATen/ATen.h>

#include <optional>
#include <vector>

#include "sconce/modules/configurable.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/optim/optimizer.h"
#include "sconce/trainer/optim/rmsprop.pb.h"

namespace sconce {
namespace {

using Tensors = std::vector<at::Tensor>;

// ATen has no fused kernel for it.
class Rmsprop : public Optimizer,
                public ElementwiseOptimizer,
                public Configurable<RmspropConfig> {
 public:
  explicit Rmsprop(const Config& config)
      : Optimizer({config.lr(), config.weight_decay()},
                  config.momentum() > 0 ? std::optional(config.momentum())
                                        : std::nullopt),
        Configurable(config) {}

 private:
  TensorDict InitialState(const at::Tensor& parameter) const override {
    TensorDict state;
    state.Set("square_avg", at::zeros_like(parameter));
    if (config().centered()) state.Set("grad_avg", at::zeros_like(parameter));
    if (has_momentum()) state.Set("momentum_buffer", at::zeros_like(parameter));
    return state;
  }

  void Update(const Bucket& bucket, Rates rates) override {
    if (bucket.parameters.front().is_complex()) {
      Update(ViewAsReal(bucket), rates);
      return;
    }
    const Tensors gradients =
        rates.weight_decay == 0
            ? bucket.gradients
            : at::_foreach_add(bucket.gradients, bucket.parameters,
                               rates.weight_decay);
    const Tensors divisors = AdvanceAverages(bucket, gradients);
    if (momentum() == 0) {
      at::_foreach_addcdiv_(bucket.parameters, gradients, divisors, -rates.lr);
      return;
    }
    const Tensors& buffers = bucket.state.back();
    at::_foreach_mul_(buffers, momentum());
    at::_foreach_addcdiv_(buffers, gradients, divisors);
    at::_foreach_add_(bucket.parameters, buffers, -rates.lr);
  }

  // Returns what divides each gradient.
  Tensors AdvanceAverages(const Bucket& bucket,
                          const Tensors& gradients) const {
    const double alpha = config().alpha();
    const Tensors& squares = bucket.state[0];
    at::_foreach_mul_(squares, alpha);
    at::_foreach_addcmul_(squares, gradients, gradients, 1 - alpha);
    Tensors divisors;
    if (config().centered()) {
      const Tensors& means = bucket.state[1];
      at::_foreach_lerp_(means, gradients, 1 - alpha);
      divisors = at::_foreach_addcmul(squares, means, means, -1);
      // Under a steady gradient, rounding can make the variance negative.
      at::_foreach_clamp_min_(divisors, 0);
      at::_foreach_sqrt_(divisors);
    } else {
      divisors = at::_foreach_sqrt(squares);
    }
    at::_foreach_add_(divisors, config().eps());
    return divisors;
  }
};
SCONCE_REGISTER(Optimizer, Rmsprop);

}  // namespace
}  // namespace sconce
