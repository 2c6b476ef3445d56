#include <torch/optim/adam.h>
#include <torch/optim/lbfgs.h>
#include <torch/optim/sgd.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "sconce/modules/classifier.h"
#include "sconce/modules/configurable.h"
#include "sconce/modules/growth.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/optim/torch_optimizer.h"
#include "sconce/trainer/testing/optimizers.pb.h"

namespace sconce {
namespace {

namespace optim = torch::optim;
using Tensors = std::vector<at::Tensor>;

class Centers : public Classifier, public Configurable<test::CentersConfig> {
 public:
  explicit Centers(const Config& config) : Configurable(config) {
    const auto declared = [&](const at::Tensor& tensor) {
      return config.fixed() ? tensor : Growable(tensor);
    };
    centers_ = register_parameter("centers", declared(at::randn({4, 64}) / 8));
    votes_ = register_parameter("votes", declared(at::randn({4, 10})));
    ages_ = register_buffer("ages", declared(at::zeros({4})));
    if (config.real()) return;
    table_ = register_parameter("table", at::randn({65, 10}));
    wave_ = register_parameter(
        "wave", at::randn({10}, config.complex128() ? at::kComplexDouble
                                                    : at::kComplexFloat));
  }

  at::Tensor Logits(const at::Tensor& input) override {
    const at::Tensor pixels =
        at::dropout(input.flatten(1), config().dropout(), is_training());
    at::Tensor logits = pixels.mm(centers_.t()).tanh().mm(votes_);
    if (config().real()) return logits;
    return logits + at::real(wave_ * wave_) +
           at::embedding(table_, input.flatten(1).gt(0).sum(1), -1, false,
                         /*sparse=*/true);
  }

  void UpdateStepEnd(std::int64_t /*epoch*/, std::int64_t step) override {
    ages_ += 1;
    if (!config().grows() || step % 3 != 2) return;
    const at::Tensor keep = at::randperm(ages_.size(0), at::kLong).slice(0, 1);
    KeepAndAppendRows(centers_, keep, at::randn({2, 64}) / 8);
    KeepAndAppendRows(votes_, keep, at::zeros({2, 10}));
    KeepAndAppendRows(ages_, keep, at::zeros({2}));
  }

 private:
  at::Tensor centers_;
  at::Tensor votes_;
  at::Tensor ages_;
  at::Tensor table_;
  at::Tensor wave_;
};
SCONCE_REGISTER(Model, Centers);

class StockAdam : public TorchOptimizer,
                  public Configurable<test::StockAdamConfig> {
 public:
  explicit StockAdam(const Config& config)
      : TorchOptimizer({.lr = config.lr()}), Configurable(config) {}

  std::unique_ptr<optim::Optimizer> MakeOptimizer(
      const Tensors& parameters) const override {
    return std::make_unique<optim::Adam>(
        parameters, optim::AdamOptions()
                        .weight_decay(config().weight_decay())
                        .amsgrad(config().amsgrad()));
  }
};
SCONCE_REGISTER(Optimizer, StockAdam);

class StockLbfgs : public TorchOptimizer {
 public:
  using Config = test::StockLbfgsConfig;

  explicit StockLbfgs(const Config& /*config*/) : TorchOptimizer({.lr = 1}) {}

  bool needs_closure() const override { return true; }

  std::unique_ptr<optim::Optimizer> MakeOptimizer(
      const Tensors& parameters) const override {
    return std::make_unique<optim::LBFGS>(
        parameters,
        optim::LBFGSOptions().max_iter(3).line_search_fn("strong_wolfe"));
  }
};
SCONCE_REGISTER(Optimizer, StockLbfgs);

class Forgetful : public TorchOptimizer {
 public:
  using Config = test::ForgetfulConfig;

  explicit Forgetful(const Config& /*config*/) : TorchOptimizer({.lr = 0.1}) {}

  std::unique_ptr<optim::Optimizer> MakeOptimizer(
      const Tensors& parameters) const override {
    struct Unsaved : optim::SGD {
      using SGD::SGD;
      void save(torch::serialize::OutputArchive& /*archive*/) const override {}
    };
    return std::make_unique<Unsaved>(parameters,
                                     optim::SGDOptions(0.1).momentum(0.9));
  }
};
SCONCE_REGISTER(Optimizer, Forgetful);

}  // namespace
}  // namespace sconce
