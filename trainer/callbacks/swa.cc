#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "sconce/base/logging.h"
#include "sconce/modules/adapters/frozen_base.h"
#include "sconce/modules/find.h"
#include "sconce/modules/tree/batch_norms.h"
#include "sconce/modules/tree/frozen_batch_norms.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/callback.h"
#include "sconce/trainer/callbacks/swa.pb.h"
#include "sconce/trainer/callbacks/weight_average.h"

namespace sconce {
namespace {

TensorDict AveragedOf(Model& model) {
  return internal::WithoutFrozenBase(model, FindParameters(model));
}

// Counted from 0.
std::int64_t FirstEpoch(const SwaConfig& config,
                        std::optional<std::int64_t> epochs) {
  constexpr double kUsualStart = 0.8;
  TORCH_CHECK(
      epochs.has_value(),
      "weight averaging needs epochs, and trainer.max_epochs or max_steps");
  if (config.has_start_epoch()) return config.start_epoch() - 1;
  const double fraction =
      config.has_start_fraction() ? config.start_fraction() : kUsualStart;
  return std::max<std::int64_t>(
      static_cast<std::int64_t>(fraction * static_cast<double>(*epochs)) - 1,
      0);
}

// Makes them the plain means over an epoch. Norms that are frozen or in eval
// mode keep theirs.
void RecomputeBatchStatistics(RunHandle& run) {
  const internal::FrozenBatchNorms frozen(run.model());
  std::vector<std::pair<torch::nn::BatchNormOptions*, std::optional<double>>>
      momenta;
  internal::ForEachBatchNorm(run.model(), [&](auto& norm) {
    if (!norm.is_training() || !norm.options.track_running_stats()) return;
    momenta.emplace_back(&norm.options, norm.options.momentum());
    norm.options.momentum(std::nullopt);
    norm.reset_running_stats();
  });
  const absl::Cleanup restore = [&] {
    // Backwards, since a shared norm is listed more than once.
    for (const auto& [options, momentum] : std::views::reverse(momenta)) {
      options->momentum(momentum);
    }
  };
  if (!momenta.empty()) run.ForwardOneEpoch();
}

class Swa : public Callback {
 public:
  using Config = SwaConfig;

  Swa(Config config, const RunOutline& run)
      : config_(std::move(config)),
        planned_start_(FirstEpoch(config_, run.total_epochs)) {
    if (planned_start_ > run.total_epochs)
      LOG(WARNING) << "swa is idle, since the run ends before its start_epoch";
  }

  void OnFitStart(RunHandle& run) override { Follow(run); }

  void OnStepStart(RunHandle& run) override {
    if (run.progress().epoch < start() || !first_rates_.empty()) return;
    if (count_ == 0) Add(run);
    for (const ParameterGroup& group : run.groups())
      first_rates_.push_back(group.lr);
    Follow(run);
  }

  void OnStepEnd(RunHandle& run) override {
    Follow(run);
    if (run.progress().ends_epoch() && run.progress().epoch >= start())
      Add(run);
  }

  void OnTrainEnd(RunHandle& run) override {
    if (count_ == 0) {
      LOG(WARNING)
          << "SWA has averaged nothing, since the run ended before epoch "
          << start() + 1 << "; swa's start_epoch moves that";
      return;
    }
    // A last epoch that is cut short counts, but not in a run that goes on from
    // here.
    internal::WeightAverage result = average_.Clone();
    if (!run.progress().ends_epoch())
      result.Blend(AveragedOf(run.model()),
                   1 / static_cast<double>(count_ + 1));
    result.PutInPlace(run);
    RecomputeBatchStatistics(run);
    run.UseWeightsAsResult();
    LOG(INFO) << "SWA: step " << run.progress().step
              << " now holds the average of the weights, which is the result.";
  }

  void DeclareState(StateRegistry& state) override {
    state.Add("start", &actual_start_);
    state.Add("first_rates", &first_rates_);
    state.Add("count", &count_);
    average_.DeclareState(state);
  }

 private:
  // Once it has started, raising the run's limits does not move it.
  std::int64_t start() const { return actual_start_.value_or(planned_start_); }

  double Annealed(std::int64_t epochs) const {
    if (epochs >= config_.annealing_epochs()) return 1;
    const double done = static_cast<double>(epochs) /
                        static_cast<double>(config_.annealing_epochs());
    return config_.annealing_strategy() == Config::LINEAR
               ? done
               : (1 - std::cos(std::numbers::pi * done)) / 2;
  }

  void Add(RunHandle& run) {
    actual_start_ = start();
    const TensorDict weights = AveragedOf(run.model());
    average_.Follow(weights);
    average_.Blend(weights, 1 / static_cast<double>(++count_));
  }

  // Keeps up with surgery, and sets the next step's rates.
  void Follow(RunHandle& run) {
    if (count_ > 0) average_.Follow(AveragedOf(run.model()));
    std::vector<double> rates = first_rates_;
    if (rates.empty()) return;
    if (config_.has_lr()) {
      for (double& rate : rates)
        rate = std::lerp(rate, config_.lr(),
                         Annealed(run.progress().epoch - start()));
    }
    run.SetLearningRates(rates);
  }

  Config config_;
  std::int64_t planned_start_;
  std::optional<std::int64_t> actual_start_;
  std::vector<double> first_rates_;
  std::int64_t count_ = 0;
  internal::WeightAverage average_;
};

SCONCE_REGISTER(Callback, Swa);

}  // namespace
}  // namespace sconce
