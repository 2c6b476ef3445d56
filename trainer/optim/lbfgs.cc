// Runs LibTorch's L-BFGS on one real vector. Given the parameters themselves,
// it would fail on complex and channels-last ones.

#include <ATen/ATen.h>
#include <torch/optim/lbfgs.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "sconce/checkpoint/formats/assign.h"
#include "sconce/modules/configurable.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/optim/lbfgs.pb.h"
#include "sconce/trainer/optim/optimizer.h"
#include "sconce/trainer/optim/watched_parameters.h"

namespace sconce {
namespace {

using History = torch::optim::LBFGSParamState;

at::Tensor AsReal(const at::Tensor& tensor) {
  return tensor.is_complex() ? at::view_as_real(tensor.resolve_conj()) : tensor;
}

at::Tensor JoinValues(const TensorDict& parameters) {
  std::vector<at::Tensor> parts;
  for (const auto& [name, value] : parameters)
    parts.push_back(AsReal(value).flatten());
  return at::cat(parts);
}

at::Tensor JoinGradients(TensorDict parameters) {
  parameters.Transform([](const auto& /*name*/, const at::Tensor& value) {
    return value.grad().defined() ? value.grad().to_dense()
                                  : at::zeros_like(value);
  });
  return JoinValues(parameters);
}

void Spread(const at::Tensor& joined, const TensorDict& parameters) {
  std::int64_t offset = 0;
  for (const auto& [name, value] : parameters) {
    const at::Tensor real = AsReal(value);
    real.copy_(joined.narrow(0, offset, real.numel()).view(real.sizes()));
    offset += real.numel();
  }
}

class Lbfgs : public Optimizer, public Configurable<LbfgsConfig> {
 public:
  explicit Lbfgs(const Config& config)
      : Optimizer({.lr = config.lr()}), Configurable(config) {}

  bool needs_closure() const override { return true; }

  TensorDict State() const override {
    if (history_.n_iter() == 0 || !watched_.Are(Trained())) return {};
    return TensorsOf(history_);
  }

  absl::Status Restore(const TensorDict& state) override {
    const at::NoGradGuard no_grad;
    const TensorDict trained = Trained();
    History history;
    if (!state.empty() && !trained.empty()) {
      const at::Tensor like = JoinValues(trained);
      history.d(at::zeros_like(like))
          .prev_flat_grad(at::zeros_like(like))
          .H_diag(like.new_zeros({}));
      for (std::size_t i = 0; state.contains(Numbered("ro", i)); ++i) {
        history.old_dirs().push_back(at::zeros_like(like));
        history.old_stps().push_back(at::zeros_like(like));
        history.ro().push_back(like.new_zeros({}));
      }
      const TensorDict targets = TensorsOf(history);
      ABSL_RETURN_IF_ERROR(AssignTensors(state, targets).status());
      history.n_iter(targets.at("lbfgs/n_iter").item<std::int64_t>())
          .t(targets.at("lbfgs/t").item<double>());
      // A branch may remember less.
      while (std::ssize(history.ro()) > config().history_size()) {
        history.old_dirs().pop_front();
        history.old_stps().pop_front();
        history.ro().pop_front();
      }
    }
    history_ = std::move(history);
    watched_ = internal::WatchedParameters(trained);
    return absl::OkStatus();
  }

 private:
  static std::string Numbered(const std::string& name, std::size_t i) {
    return "lbfgs/" + name + "_" + std::to_string(i);
  }

  // What the next step reads of it.
  static TensorDict TensorsOf(const History& history) {
    TensorDict tensors = {
        {"lbfgs/n_iter", at::scalar_tensor(history.n_iter(), at::kLong)},
        {"lbfgs/t", at::scalar_tensor(history.t(), at::kDouble)},
        {"lbfgs/d", history.d()},
        {"lbfgs/H_diag", history.H_diag()},
        {"lbfgs/prev_flat_grad", history.prev_flat_grad()}};
    for (std::size_t i = 0; i < history.ro().size(); ++i) {
      tensors.Set(Numbered("old_dirs", i), history.old_dirs()[i]);
      tensors.Set(Numbered("old_stps", i), history.old_stps()[i]);
      tensors.Set(Numbered("ro", i), history.ro()[i]);
    }
    return tensors;
  }

  TensorDict Trained() const {
    TensorDict trained;
    for (const auto& [name, value] : parameters()) {
      if (value.requires_grad() && value.numel() > 0) trained.Set(name, value);
    }
    return trained;
  }

  torch::optim::LBFGSOptions OptionsAt(double lr) const {
    auto options = torch::optim::LBFGSOptions(lr)
                       .max_iter(config().max_iter())
                       .tolerance_grad(config().tolerance_grad())
                       .tolerance_change(config().tolerance_change())
                       .history_size(config().history_size());
    if (config().has_max_eval()) options.max_eval(config().max_eval());
    if (config().line_search_fn() == Config::STRONG_WOLFE)
      options.line_search_fn("strong_wolfe");
    return options;
  }

  void UpdateJointly(std::span<const double> rates,
                     const Closure& closure) override {
    const TensorDict trained = Trained();
    // A line search that starts at 0 would divide by it.
    if (trained.empty() || rates.front() == 0) {
      closure();
      return;
    }
    // It works on a copy, so that a closure which throws changes no state.
    auto history = watched_.Are(trained) ? std::make_unique<History>(history_)
                                         : std::make_unique<History>();
    if (history->prev_flat_grad().defined())
      history->prev_flat_grad(history->prev_flat_grad().clone());
    const History& advanced = *history;

    const at::Tensor joined = JoinValues(trained);
    torch::optim::LBFGS stock(std::vector{joined}, OptionsAt(rates.front()));
    stock.state()[joined.unsafeGetTensorImpl()] = std::move(history);
    stock.step([&] {
      const at::NoGradGuard no_grad;
      Spread(joined, trained);
      at::Tensor loss = closure();
      joined.mutable_grad() = JoinGradients(trained);
      return loss;
    });
    Spread(joined, trained);
    history_ = advanced;
    watched_ = internal::WatchedParameters(trained);
  }

  History history_;
  // The history starts afresh when these change.
  internal::WatchedParameters watched_;
};
SCONCE_REGISTER(Optimizer, Lbfgs);

}  // namespace
}  // namespace sconce
