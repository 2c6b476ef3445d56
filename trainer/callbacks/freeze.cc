#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/modules/find.h"
#include "sconce/modules/tree/batch_norms.h"
#include "sconce/modules/tree/patterns.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/callback.h"
#include "sconce/trainer/callbacks/freeze.pb.h"

namespace sconce {
namespace {

std::string_view OwnerOf(std::string_view parameter) {
  const std::size_t dot = parameter.rfind('.');
  return parameter.substr(0, dot == std::string_view::npos ? 0 : dot);
}

class FreezeBySteps : public Callback {
 public:
  using Config = FreezeConfig;

  FreezeBySteps(Config config, const RunOutline& run)
      : config_(std::move(config)) {
    TORCH_CHECK(
        !config_.has_until_step() || config_.until_step() > config_.from_step(),
        "until_step must come after from_step");
    const TensorDict all = FindParameters(*run.model);
    for (const std::string& pattern : config_.match()) {
      if (FindParameters(*run.model, pattern).empty()) {
        OrThrow(WithContext(
            internal::NoMatchError("parameter", pattern, all.names()),
            "match"));
      }
    }
    const std::size_t chosen = Chosen(*run.model).size();
    TORCH_CHECK(chosen > 0,
                "it would freeze nothing; set match, or train_bn to false");
    TORCH_CHECK(chosen < all.size(), "it would leave no parameter to train");
    if (run.total_steps.has_value() &&
        config_.from_step() >= *run.total_steps) {
      LOG(WARNING) << "freeze is idle, since its from_step is "
                   << config_.from_step() << " and the run ends at step "
                   << *run.total_steps;
    }
  }

  // Frozen parameters are saved as such, with the model.
  void OnStepStart(RunHandle& run) override {
    const std::int64_t step = run.progress().step;
    const bool due =
        step >= config_.from_step() &&
        !(config_.has_until_step() && step >= config_.until_step());
    if (due == holding_) return;
    holding_ = due;
    if (due) {
      held_ = run.Freeze(Chosen(run.model()).names());
    } else {
      run.Thaw(std::exchange(held_, {}));
    }
  }

  void DeclareState(StateRegistry& state) override {
    state.Add("holding", &holding_);
    state.Add("frozen_until_thawed", &held_);
  }

 private:
  TensorDict Chosen(Model& model) const {
    std::vector<at::Tensor> spared;
    if (config_.train_bn()) {
      internal::ForEachBatchNorm(model, [&](const torch::nn::Module& norm) {
        for (const at::Tensor& parameter : norm.parameters())
          spared.push_back(parameter);
      });
    }
    const TensorDict all = FindParameters(model);
    TensorDict chosen;
    for (const std::string& name : all.names()) {
      const at::Tensor& parameter = all.at(name);
      const auto matches = [&](const std::string& pattern) {
        return internal::MatchesPathOrParent(pattern, name);
      };
      const auto is_it = [&](const at::Tensor& other) {
        return other.is_same(parameter);
      };
      const bool asked_for =
          config_.match().empty()
              ? OwnerOf(name) != OwnerOf(std::prev(all.end())->first)
              : std::ranges::any_of(config_.match(), matches);
      if (asked_for && std::ranges::none_of(spared, is_it))
        chosen.Set(name, parameter);
    }
    return chosen;
  }

  Config config_;
  bool holding_ = false;
  // Those that it froze, and so may thaw.
  std::vector<std::string> held_;
};

SCONCE_REGISTER(Callback, FreezeBySteps);

}  // namespace
}  // namespace sconce
