#include <ATen/ATen.h>

#include <cmath>
#include <cstddef>

#include "sconce/modules/configurable.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/optim/adam_step.h"
#include "sconce/trainer/optim/optimizer.h"
#include "sconce/trainer/optim/sparse_adam.pb.h"
#include "sconce/trainer/optim/touched_rows.h"

namespace sconce {
namespace {

class SparseAdam : public Optimizer, public Configurable<SparseAdamConfig> {
 public:
  explicit SparseAdam(const Config& config)
      : Optimizer({config.lr(), config.weight_decay()}, config.beta1()),
        Configurable(config) {}

 private:
  TensorDict InitialState(const at::Tensor& parameter) const override {
    return internal::InitialAdamState(parameter);
  }

  bool TakesSparseGradients(Rates /*rates*/) const override { return true; }

  void Update(const Bucket& bucket, Rates rates) override {
    if (bucket.parameters.front().is_complex()) {
      Update(ViewAsReal(bucket), rates);
      return;
    }
    if (bucket.gradients.front().is_sparse()) {
      for (std::size_t i = 0; i < bucket.parameters.size(); ++i)
        UpdateRows(bucket, i, rates);
      return;
    }
    internal::StepAdam({.parameters = bucket.parameters,
                        .gradients = bucket.gradients,
                        .means = bucket.state[0],
                        .squares = bucket.state[1],
                        .steps = bucket.state[2],
                        .lr = rates.lr,
                        .beta1 = momentum(),
                        .beta2 = config().beta2(),
                        .eps = config().eps(),
                        .weight_decay = rates.weight_decay});
  }

  // Unlike Adam, it adds `eps` before it corrects the bias.
  void UpdateRows(const Bucket& bucket, std::size_t i, Rates rates) const {
    const double beta2 = config().beta2();
    const auto step = bucket.state[2][i].add_(1).item<double>();
    const double rate = rates.lr * std::sqrt(1 - std::pow(beta2, step)) /
                        (1 - std::pow(momentum(), step));
    const internal::TouchedRows rows(bucket.gradients[i]);
    const at::Tensor values = rows.Read(bucket.parameters[i]);
    const at::Tensor gradient =
        rates.weight_decay == 0
            ? rows.gradient()
            : rows.gradient().add(values, rates.weight_decay);
    const at::Tensor means =
        rows.Read(bucket.state[0][i]).lerp_(gradient, 1 - momentum());
    const at::Tensor squares =
        rows.Read(bucket.state[1][i]).lerp_(gradient * gradient, 1 - beta2);
    rows.Write(means, bucket.state[0][i]);
    rows.Write(squares, bucket.state[1][i]);
    values.addcdiv_(means, squares.sqrt_().add_(config().eps()), -rate);
    rows.Write(values, bucket.parameters[i]);
  }
};
SCONCE_REGISTER(Optimizer, SparseAdam);

}  // namespace
}  // namespace sconce
