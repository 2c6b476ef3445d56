#include <cstdint>
#include <utility>

#include "sconce/modules/find.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/callback.h"
#include "sconce/trainer/callbacks/ema.pb.h"
#include "sconce/trainer/callbacks/weight_average.h"

namespace sconce {
namespace {

class Ema : public Callback {
 public:
  using Config = EmaConfig;

  explicit Ema(Config config) : config_(std::move(config)) {}

  void OnFitStart(RunHandle& run) override {
    average_.Follow(WeightsOf(run.model()));
  }

  void OnStepEnd(RunHandle& run) override {
    const TensorDict weights = WeightsOf(run.model());
    average_.Follow(weights);
    const std::int64_t index = run.progress().step - 1;
    if (index >= config_.update_starting_at_step() &&
        index % config_.update_every_n_steps() == 0) {
      average_.Blend(weights, 1 - config_.decay());
    }
  }

  void OnEvaluationStart(RunHandle& run) override {
    if (!average_.empty()) average_.PutInPlace(run);
  }

  void DeclareState(StateRegistry& state) override {
    average_.DeclareState(state);
  }

 private:
  TensorDict WeightsOf(const Model& model) const {
    return config_.use_buffers() ? StateDict(model) : FindParameters(model);
  }

  Config config_;
  internal::WeightAverage average_;
};

SCONCE_REGISTER(Callback, Ema);

}  // namespace
}  // namespace sconce
