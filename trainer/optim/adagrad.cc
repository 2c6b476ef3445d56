#include <ATen/ATen.h>

#include <cstddef>

#include "sconce/modules/configurable.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/optim/adagrad.pb.h"
#include "sconce/trainer/optim/optimizer.h"
#include "sconce/trainer/optim/touched_rows.h"

namespace sconce {
namespace {

// LibTorch's own squares complex numbers, and its state cannot follow rows.
class Adagrad : public Optimizer,
                public ElementwiseOptimizer,
                public Configurable<AdagradConfig> {
 public:
  explicit Adagrad(const Config& config)
      : Optimizer({config.lr(), config.weight_decay()}), Configurable(config) {}

 private:
  // The count is on the host, which needs it for the rate.
  TensorDict InitialState(const at::Tensor& parameter) const override {
    const at::Tensor sum = at::empty_like(parameter);
    (sum.is_complex() ? at::view_as_real(sum) : sum)
        .fill_(config().initial_accumulator_value());
    return {{"sum", sum}, {"step", at::zeros({}, at::kDouble)}};
  }

  // Decay moves every row.
  bool TakesSparseGradients(Rates rates) const override {
    return rates.weight_decay == 0;
  }

  void Update(const Bucket& bucket, Rates rates) override {
    if (bucket.parameters.front().is_complex()) {
      Update(ViewAsReal(bucket), rates);
      return;
    }
    for (std::size_t i = 0; i < bucket.parameters.size(); ++i) {
      const at::Tensor& parameter = bucket.parameters[i];
      const at::Tensor& gradient = bucket.gradients[i];
      const at::Tensor& sum = bucket.state[0][i];
      const double done = bucket.state[1][i].add_(1).item<double>() - 1;
      const double rate = rates.lr / (1 + done * config().lr_decay());
      if (gradient.is_sparse()) {
        const internal::TouchedRows rows(gradient);
        const at::Tensor values = rows.Read(parameter);
        const at::Tensor sums = rows.Read(sum);
        Descend(values, rows.gradient(), sums, rate);
        rows.Write(values, parameter);
        rows.Write(sums, sum);
      } else if (rates.weight_decay == 0) {
        Descend(parameter, gradient, sum, rate);
      } else {
        Descend(parameter, gradient.add(parameter, rates.weight_decay), sum,
                rate);
      }
    }
  }

  void Descend(const at::Tensor& values, const at::Tensor& gradient,
               const at::Tensor& sum, double rate) const {
    sum.addcmul_(gradient, gradient);
    values.addcdiv_(gradient, sum.sqrt().add_(config().eps()), -rate);
  }
};
SCONCE_REGISTER(Optimizer, Adagrad);

}  // namespace
}  // namespace sconce
