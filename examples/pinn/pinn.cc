// A physics-informed network: its loss is the residual of a differential
// equation, and its data has no targets.

#include <torch/csrc/autograd/autograd.h>

#include <cstdint>
#include <memory>

#include "sconce/examples/pinn/pinn.pb.h"
#include "sconce/modules/evaluation_gradients.h"
#include "sconce/modules/layers/sequential.h"
#include "sconce/modules/model.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/tensor_dataset.h"

namespace sconce::examples {
namespace {

namespace nn = torch::nn;

// Each row of `u` depends only on that row of `time`.
at::Tensor Derivative(const at::Tensor& u, const at::Tensor& time) {
  return torch::autograd::grad({u.sum()}, {time}, {}, /*retain_graph=*/true,
                               /*create_graph=*/true)[0];
}

class Oscillator : public Model, public NeedsGradientsInEvaluation {
 public:
  using Config = OscillatorConfig;

  explicit Oscillator(const Config& config)
      : damping_(config.damping()),
        frequency_(config.frequency()),
        net_(AddChild("net", std::make_shared<Sequential>(
                                 nn::Linear(1, config.hidden()), nn::Tanh(),
                                 nn::Linear(config.hidden(), config.hidden()),
                                 nn::Tanh(), nn::Linear(config.hidden(), 1)))) {
  }

  TensorDict forward(const TensorDict& batch) override {
    const at::Tensor time = batch.at("input").clone().requires_grad_();
    // This form meets the initial conditions, whatever the weights are.
    const at::Tensor u =
        1 + (frequency_ * time / 2).tanh().square() * net_(6 * time - 3);
    const at::Tensor speed = Derivative(u, time);
    const double stiffness = damping_ * damping_ + frequency_ * frequency_;
    return {{"u", u},
            {"residual",
             (Derivative(speed, time) + 2 * damping_ * speed) / stiffness + u}};
  }

  Loss ComputeLoss(const TensorDict& /*batch*/,
                   const TensorDict& outputs) override {
    return {.value = outputs.at("residual").square().mean()};
  }

  TensorDict ComputeMetrics(const TensorDict& batch,
                            const TensorDict& outputs) override {
    const at::Tensor& time = batch.at("input");
    const at::Tensor phase = frequency_ * time;
    const at::Tensor exact =
        (-damping_ * time).exp() *
        (phase.cos() + damping_ / frequency_ * phase.sin());
    return {{"error", (outputs.at("u") - exact).abs().mean()}};
  }

 private:
  double damping_;
  double frequency_;
  Child<Sequential> net_;
};

SCONCE_REGISTER(Model, Oscillator);

class Times : public DataModule {
 public:
  using Config = TimesConfig;

  explicit Times(const Config& config)
      : DataModule({.input_shape = {1}},
                   {.train = Grid(config.points(), 0.5),
                    .val = Grid(config.points(), 0.25),
                    .test = Grid(config.points(), 0.75)}) {}

 private:
  static std::shared_ptr<Dataset> Grid(std::int64_t points, double offset) {
    const at::Tensor times = (at::arange(points, at::kFloat) + offset) / points;
    return std::make_shared<TensorDataset>(
        TensorDict{{"input", times.unsqueeze(1)}});
  }
};

SCONCE_REGISTER(DataModule, Times);

}  // namespace
}  // namespace sconce::examples
