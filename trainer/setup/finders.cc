#include "sconce/trainer/setup/finders.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "sconce/base/context.h"
#include "sconce/modules/updateable.h"
#include "sconce/trainer/data/loader/batch_source.h"
#include "sconce/trainer/device/gpus.h"
#include "sconce/trainer/device/memory.h"
#include "sconce/trainer/device/threads.h"
#include "sconce/trainer/distributed/distributed.h"
#include "sconce/trainer/learner.h"
#include "sconce/trainer/options/option_checks.h"
#include "sconce/trainer/options/rank_counts.h"
#include "sconce/trainer/options/resume_rules.h"
#include "sconce/trainer/load/build.h"
#include "sconce/trainer/setup/memory_budget.h"
#include "sconce/trainer/load/saved_model.h"
#include "sconce/trainer/setup/searches.h"
#include "sconce/trainer/load/warm_start.h"

namespace sconce::internal {
namespace {

// A run with nothing but its steps, and no schedule.
class TrialRun {
 public:
  TrialRun(const std::shared_ptr<DataModule>& data,
           const ExperimentConfig& config)
      : data_(*data),
        feed_(data, config),
        plan_(WithoutValidation(config.trainer()), feed_.epoch()) {
    LearnerOptions options = LearnerOptionsOf(config);
    options.cuda_graph = false;
    options.schedule.Clear();
    for (ExtraOptimizerConfig& extra : options.extra_optimizers)
      extra.clear_schedule();
    const std::shared_ptr<Model> model = BuildNewModel(config, *data);
    feed_.FitBatchesTo(*model);
    learner_ = OrThrow(Learner::Create(model, options));
  }

  // Returns the loss.
  double Step(std::optional<double> lr) {
    if (lr.has_value())
      learner_->optimizers().FixRates(
          std::vector(learner_->optimizer().rates().size(), *lr));
    const PlannedStep step = plan_.Next(progress_);
    UpdateTree(data_, progress_.epoch, progress_.step);
    const Loss loss = learner_->StepOver(feed_.Window(progress_, step.batches),
                                         progress_.epoch, progress_.step);
    progress_ = step.after;
    return loss.value.item<double>();
  }

 private:
  static TrainerConfig WithoutValidation(TrainerConfig config) {
    config.clear_val_check_interval();
    return config;
  }

  DataModule& data_;
  BatchSource feed_;
  Plan plan_;
  std::unique_ptr<Learner> learner_;
  Progress progress_;
};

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

void FindBatchSize(const std::shared_ptr<DataModule>& data, Console& console,
                   ExperimentConfig& config) {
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
      for (int i = 0; i < kStepsInATrial; ++i) run.Step(std::nullopt);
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
  config.mutable_data()->set_batch_size(static_cast<std::int32_t>(size));
  console.Say(absl::StrFormat(
      "auto_scale_batch_size chose data.batch_size=%d, within %s.", size,
      limits));
}

std::string FindRate(const std::shared_ptr<DataModule>& data, Console& console,
                     ExperimentConfig& config) {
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
    SetRate(*lr, *config.mutable_optimizer());
    console.Say(absl::StrFormat("auto_lr_find chose optimizer.lr=%.3g.", *lr));
  } else {
    console.Warn(
        "auto_lr_find saw the loss fall at no rate, so optimizer.lr stays as "
        "it is");
  }
  std::string text = "lr,loss\n";
  for (const RatePoint& point : curve)
    absl::StrAppendFormat(&text, "%.9g,%.9g\n", point.lr, point.loss);
  return text;
}

}  // namespace

std::string Tune(const std::shared_ptr<DataModule>& data, Console& console,
                 ExperimentConfig& config) {
  const TrainerConfig& trainer = config.trainer();
  const bool scales =
      trainer.auto_scale_batch_size() != TrainerConfig::NO_SCALING;
  if ((!scales && !trainer.auto_lr_find()) ||
      IsZero(trainer.limit_train_batches()))
    return "";
  const ScopedThreads threads(trainer.has_threads() ? trainer.threads()
                                                    : at::get_num_threads());
  StateRegistry state;
  DeclareTreeState(*data, state);
  TensorFile before = OrThrow(state.Capture());
  before.tensors.Transform(
      [](const std::string& /*name*/, const at::Tensor& tensor) {
        return tensor.clone();
      });

  std::string curve;
  if (scales) {
    InContext("trainer.auto_scale_batch_size",
              [&] { FindBatchSize(data, console, config); });
    OrThrow(state.Restore(before));
  }
  if (trainer.auto_lr_find()) {
    InContext("trainer.auto_lr_find",
              [&] { curve = FindRate(data, console, config); });
    OrThrow(state.Restore(before));
  }
  return curve;
}

}  // namespace sconce::internal
