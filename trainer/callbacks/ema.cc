#include <algorithm>
#include <cstdint>
#include <utility>

#include "sconce/base/logging.h"
#include "sconce/modules/adapters/frozen_base.h"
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

  Ema(Config config, const RunOutline& run) : config_(std::move(config)) {
    if (run.total_steps.has_value() &&
        config_.update_starting_at_step() >= *run.total_steps)
      LOG(WARNING) << "ema is idle, since the run ends before its "
                      "update_starting_at_step";
  }

  void OnFitStart(RunHandle& run) override {
    average_.Follow(WeightsOf(run.model()));
  }

  void OnStepEnd(RunHandle& run) override {
    const TensorDict weights = WeightsOf(run.model());
    average_.Follow(weights);
    const std::int64_t index = run.progress().step - 1;
    if (index >= config_.update_starting_at_step() &&
        index % config_.update_every_n_steps() == 0) {
      average_.Blend(weights, 1 - DecayAt(index));
    }
  }

  void OnEvaluationStart(RunHandle& run) override {
    if (!average_.empty()) average_.PutInPlace(run);
  }

  void DeclareState(StateRegistry& state) override {
    average_.DeclareState(state);
  }

 private:
  double DecayAt(std::int64_t index) const {
    if (config_.has_warmup() && !config_.warmup()) return config_.decay();
    const std::int64_t updates = (index - config_.update_starting_at_step()) /
                                 config_.update_every_n_steps();
    return std::min(config_.decay(), static_cast<double>(1 + updates) /
                                         static_cast<double>(10 + updates));
  }

  TensorDict WeightsOf(Model& model) const {
    return internal::WithoutFrozenBase(model, config_.use_buffers()
                                                  ? StateDict(model)
                                                  : FindParameters(model));
  }

  Config config_;
  internal::WeightAverage average_;
};

SCONCE_REGISTER(Callback, Ema);

}  // namespace
}  // namespace sconce
