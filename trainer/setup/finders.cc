#include "sconce/trainer/setup/finders.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "sconce/base/status.h"
#include "sconce/trainer/data/data_splits.h"
#include "sconce/trainer/device/gpus.h"
#include "sconce/trainer/device/memory.h"
#include "sconce/trainer/device/threads.h"
#include "sconce/trainer/distributed/distributed.h"
#include "sconce/trainer/options/option_checks.h"
#include "sconce/trainer/options/rank_counts.h"
#include "sconce/trainer/setup/memory_budget.h"
#include "sconce/trainer/setup/searches.h"
#include "sconce/trainer/setup/trial_run.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {
namespace {

std::int64_t MostSamples(const DataSplits& splits) {
  std::int64_t most = std::numeric_limits<std::int32_t>::max();
  if (splits.train != nullptr) most = std::min(most, splits.train->size());
  for (const auto& [name, dataset] : splits.named_train)
    most = std::min(most, dataset->size());
  return most;
}

// A long run fragments a GPU's memory, and so needs more than three steps do.
at::Tensor HoldMargin(at::Device device) {
  if (device.is_cpu()) return {};
  return at::empty({FreeMemoryOf(device) / 10},
                   at::device(device).dtype(at::kByte));
}

bool IsTooLargeForCudnn(const absl::Status& status) {
  return absl::StrContains(status.message(), "CUDNN_STATUS_NOT_SUPPORTED") ||
         absl::StrContains(status.message(), "unable to find an engine");
}

std::int32_t FindBatchSize(const std::shared_ptr<DataModule>& data,
                           const ExperimentConfig& config, Console& console) {
  constexpr int kStepsInATrial = 3;
  constexpr double kMib = 1 << 20;
  const TrainerConfig& trainer = config.trainer();
  const double budget =
      trainer.has_memory_budget_mib()
          ? std::min(trainer.memory_budget_mib() * kMib, 0x1p60)
          : static_cast<double>(FreeMemory()) / 2 / ThisRank().local_size;
  const at::Device device = data->device();
  at::Tensor margin = HoldMargin(device);
  const std::string limits = absl::StrFormat(
      "%s%g MiB%s",
      device.is_cpu() ? "" : "the memory of " + device.str() + " and ",
      budget / kMib, device.is_cpu() ? "" : " of the host's");
  ExperimentConfig trial = config;
  // A fraction of the batches may be none at a large size.
  if (!trainer.limit_train_batches().has_count())
    trial.mutable_trainer()->clear_limit_train_batches();
  trial.mutable_trainer()->clear_overfit_batches();
  const auto fits = [&](std::int64_t size) {
    trial.mutable_data()->set_batch_size(static_cast<std::int32_t>(size));
    const MemoryBudget limit(static_cast<std::int64_t>(budget));
    const absl::Status status = CatchAsStatus([&] {
      TrialRun run(data, trial);
      for (int i = 0; i < kStepsInATrial; ++i) run.Step();
    });
    if (!device.is_cpu()) ReleaseCachedMemory(device);
    // On its way out, the error may have been given another type.
    if (!status.ok() && !limit.exceeded() && !IsOutOfMemory(status) &&
        !(size > 1 && IsTooLargeForCudnn(status)))
      OrThrow(status);
    return status.ok();
  };
  const std::int64_t size = LargestFitting(
      std::max<std::int64_t>(MostSamples(data->splits()) / ShareCount(trainer),
                             1),
      trainer.auto_scale_batch_size() == TrainerConfig::BINSEARCH, fits);
  margin.reset();
  if (!device.is_cpu()) ReleaseCachedMemory(device);
  TORCH_CHECK(size > 0, "not even one sample fits in ", limits,
              "; see trainer.memory_budget_mib");
  console.Say(absl::StrFormat(
      "auto_scale_batch_size chose data.batch_size=%d, within %s.", size,
      limits));
  return static_cast<std::int32_t>(size);
}

void FindLearningRate(const std::shared_ptr<DataModule>& data,
                      const ExperimentConfig& config, Console& console,
                      Findings& found) {
  TORCH_CHECK(config.extra_optimizers().empty(),
              "it works with one optimizer only");
  // One process stands for all, so that the rate suits their joined batch.
  ExperimentConfig joined = config;
  joined.mutable_trainer()->set_accumulate_grad_batches(
      static_cast<std::int32_t>(config.trainer().accumulate_grad_batches() *
                                ShareCount(config.trainer())));
  TrialRun run(data, joined);
  const std::vector<RatePoint> curve =
      SweepRates([&](double lr) { return run.Step(lr); });
  if (const std::optional<double> lr = SteepestRate(curve)) {
    found.values.lr = lr;
    console.Say(absl::StrFormat("auto_lr_find chose optimizer.lr=%.3g.", *lr));
  } else {
    console.Warn(
        "auto_lr_find saw the loss fall at no rate, so optimizer.lr stays as "
        "it is");
  }
  found.lr_curve = "lr,loss\n";
  for (const RatePoint& point : curve)
    absl::StrAppendFormat(&found.lr_curve, "%.9g,%.9g\n", point.lr, point.loss);
}

}  // namespace

Findings RunFinders(const std::shared_ptr<DataModule>& data,
                    const ExperimentConfig& config, Console& console) {
  const TrainerConfig& trainer = config.trainer();
  const bool scales =
      trainer.auto_scale_batch_size() != TrainerConfig::NO_SCALING;
  if ((!scales && !trainer.auto_lr_find()) ||
      IsZero(trainer.limit_train_batches()))
    return {};
  const ScopedThreads threads(trainer.has_threads()
                                  ? trainer.threads()
                                  : AvailableThreads(ThisRank().local_size));
  Findings found;
  if (scales) {
    RunTrials("trainer.auto_scale_batch_size", *data, [&] {
      found.values.batch_size = FindBatchSize(data, config, console);
    });
  }
  if (trainer.auto_lr_find()) {
    RunTrials("trainer.auto_lr_find", *data, [&] {
      FindLearningRate(data, WithFoundValues(config, found.values), console,
                       found);
    });
  }
  return found;
}

}  // namespace sconce::internal
