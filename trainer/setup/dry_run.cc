#include "sconce/trainer/setup/dry_run.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/context.h"
#include "sconce/base/status.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/modules/object.h"
#include "sconce/modules/surgery.pb.h"
#include "sconce/modules/updateable.h"
#include "sconce/trainer/data/data_splits.h"
#include "sconce/trainer/data/dataset.h"
#include "sconce/trainer/data/loader/batches.h"
#include "sconce/trainer/device/devices.h"
#include "sconce/trainer/device/threads.h"
#include "sconce/trainer/evaluate/evaluation.h"
#include "sconce/trainer/logging/taps.h"
#include "sconce/trainer/optim/monitored.h"
#include "sconce/trainer/options/option_checks.h"
#include "sconce/trainer/setup/trial_run.h"
#include "sconce/trainer/step/scheduled_surgery.h"
#include "sconce/trainer/taps.pb.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {
namespace {

// One batch, gathered beforehand so that gathering is not measured.
class FixedBatch : public Dataset {
 public:
  FixedBatch(Dataset& source, std::int64_t batch_size)
      : size_(std::min(batch_size, source.size())),
        batch_(GatherRange(source, 0, size_)) {
    Object::Init(source.device(), source.dtype());
  }

  std::int64_t size() const override { return size_; }
  TensorDict Gather(const BatchRequest& /*request*/) override { return batch_; }

 private:
  std::int64_t size_;
  TensorDict batch_;
};

Dataset* DataToTry(const DataSplits& splits) {
  for (const auto& split : {splits.train, splits.val, splits.test}) {
    if (split != nullptr) return split.get();
  }
  return nullptr;
}

}  // namespace

Trial TryOneBatch(Model& model, DataModule& data,
                  const ExperimentConfig& config) {
  Trial trial;
  Dataset* const source = DataToTry(data.splits());
  if (source == nullptr) {
    for (const at::Tensor& parameter : model.parameters()) {
      trial.largest_operation =
          std::max(trial.largest_operation, parameter.numel());
    }
    return trial;
  }
  // First, so that a mistake in them is not blamed on the model.
  CheckMetrics(config, data.spec());
  const auto evaluate = [&](Dataset& samples, std::int64_t size,
                            ExperimentConfig with) {
    std::unique_ptr<FixedBatch> batch;
    InContext("data",
              [&] { batch = std::make_unique<FixedBatch>(samples, size); });
    with.mutable_data()->set_eval_batch_size(static_cast<std::int32_t>(size));
    std::int64_t largest = 0;
    InContext("model: does not fit the data", [&] {
      largest = LargestOperation([&] {
        trial.metrics =
            Evaluate(model, {.dataset = batch.get(), .count = batch->size()},
                     with, data.spec())
                .metrics;
      });
    });
    return largest;
  };
  const DataSplits& splits = data.splits();
  const std::int64_t size = source == splits.train.get()
                                ? config.data().batch_size()
                                : EvalBatchSize(config.data());
  // With a batch size of their own, held-out samples may be of another kind,
  // which alone suits the metrics.
  Dataset* const held_out =
      splits.val != nullptr ? splits.val.get() : splits.test.get();
  const bool differs = config.data().has_eval_batch_size() &&
                       held_out != nullptr && held_out != source;
  ExperimentConfig first = config;
  if (differs) first.clear_metrics();
  trial.largest_operation = evaluate(*source, size, first);
  if (differs) evaluate(*held_out, EvalBatchSize(config.data()), config);
  return trial;
}

void CheckSanity(Model& model, DataModule& data,
                 const ExperimentConfig& config) {
  const std::int64_t batches = config.trainer().num_sanity_val_steps();
  Phase phase = ValidationPhase(data, config);
  if (batches >= 0 && batches < phase.count)
    phase.count = std::min(phase.count, batches * EvalBatchSize(config.data()));
  if (phase.count == 0) return;
  InContext("the sanity validation failed",
            [&] { Evaluate(model, phase, config, data.spec()); });
}

void CheckMonitoredMetrics(const CheckpointConfig& config,
                           OptimizerSet& optimizers,
                           const Metrics& validation) {
  for (const OptimizerSet::Member& member : optimizers.members()) {
    const std::string monitor = member.schedule.monitor();
    if (!monitor.empty())
      MonitoredValue(validation, monitor, member.field + "schedule.monitor");
  }
  // Without validation, the default just ranks nothing.
  if (config.monitor() == CheckpointConfig::default_instance().monitor())
    return;
  Metrics logged = validation;
  logged["train/loss"] = 0;
  MonitoredValue(logged, config.monitor(), "checkpoint.monitor");
}

void CheckDeterministic(const std::shared_ptr<DataModule>& data,
                        const ExperimentConfig& config) {
  // A stream's batch may be one that cannot be had again.
  if (!config.trainer().deterministic() || data->device().is_cpu() ||
      data->splits().stream != nullptr ||
      IsZero(config.trainer().limit_train_batches()))
    return;
  RunTrials("trainer.deterministic", *data, [&] {
    const std::set<std::string> names =
        NondeterministicOperations([&] { TrialRun(data, config).Step(); });
    TORCH_CHECK(
        names.empty(),
        "these operations of the model have no deterministic kernel on ",
        data->device(), ": ", absl::StrJoin(names, ", "));
  });
}

void CheckTaps(const ExperimentConfig& config, Monitor& now, Model* operated,
               const ExperimentConfig* former) {
  Monitor later(operated);
  for (int i = 0; i < config.taps_size(); ++i) {
    const TapConfig& tap = config.taps(i);
    if ((former != nullptr && std::ranges::count(former->taps(), tap.path(),
                                                 &TapConfig::path) > 0) ||
        CheckTapPath(tap, later).ok())
      continue;
    OrThrow(WithContext(CheckTapPath(tap, now),
                        absl::StrCat("taps[", i, "].path")));
  }
}

void CheckFitsOwnLoop(const ExperimentConfig& config, const DataModule& data) {
  const TrainerConfig& trainer = config.trainer();
  TORCH_CHECK(data.splits().stream != nullptr,
              "data: a Session needs own_loop, or another stream");
  TORCH_CHECK(trainer.accumulate_grad_batches() == 1 &&
                  trainer.accumulate_by_epoch().empty(),
              "trainer.accumulate_grad_batches: a Session accumulates what is "
              "given to LearnFromAll");
  TORCH_CHECK(!trainer.auto_lr_find() &&
                  trainer.auto_scale_batch_size() == TrainerConfig::NO_SCALING,
              "trainer.auto_lr_find and auto_scale_batch_size need the "
              "trainer's own loop");
}

void DryRunSurgery(const ExperimentConfig& config, Model& spare,
                   DataModule& data, std::int64_t step, const Plan& plan) {
  const auto update = [&](std::int64_t to_step) {
    UpdateTree(spare, plan.EpochOfStep(to_step), to_step,
               /*on_load_weights=*/true);
  };
  std::set<std::int64_t> steps;
  for (const SurgeryConfig& surgery : config.surgery()) {
    if (surgery.step() >= step) steps.insert(surgery.step());
  }
  for (const std::int64_t due : steps) {
    if (due > 0) update(due - 1);
    ApplySurgeryDueAt(due, config.surgery(), spare);
    update(due);
    TORCH_CHECK(
        std::ranges::any_of(spare.parameters(), &at::Tensor::requires_grad),
        "the surgery at step ", due, " leaves no parameter to train");
    InContext(absl::StrCat("after the surgery at step ", due),
              [&] { TryOneBatch(spare, data, config); });
  }
}

}  // namespace sconce::internal
