#include "sconce/trainer/setup/build_run.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "sconce/base/context.h"
#include "sconce/base/file_system.h"
#include "sconce/base/status.h"
#include "sconce/config/diff.h"
#include "sconce/modules/adapters/lora.h"
#include "sconce/modules/model.h"
#include "sconce/modules/updateable.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/callback.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/device/threads.h"
#include "sconce/trainer/distributed/distributed.h"
#include "sconce/trainer/evaluate/evaluation.h"
#include "sconce/trainer/learner.h"
#include "sconce/trainer/load/build.h"
#include "sconce/trainer/load/run_data.h"
#include "sconce/trainer/load/saved_model.h"
#include "sconce/trainer/load/warm_start.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/options/lightning_options.h"
#include "sconce/trainer/options/resolve.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/run/checkpoint_parts.h"
#include "sconce/trainer/setup/agreement.h"
#include "sconce/trainer/setup/dry_run.h"
#include "sconce/trainer/setup/finders.h"
#include "sconce/trainer/setup/idle_settings.h"
#include "sconce/trainer/setup/sharding.h"
#include "sconce/trainer/state/callback_list.h"
#include "sconce/trainer/state/save_and_resume.h"
#include "sconce/trainer/state/schedule_lengths.h"
#include "sconce/trainer/state/training_data.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {
namespace {

std::shared_ptr<Model> NewModel(const Components& run,
                                const ResumePoint* resume, FileSystem& files) {
  Strategy& strategy = *run.strategy;
  std::shared_ptr<Model> model;
  if (resume == nullptr) {
    strategy.WithPaging([&] {
      model = BuildNewModel(run.config, run.data->module());
      strategy.Shard(*model);
    });
    return model;
  }
  InContext(resume->path.string(), [&] {
    strategy.WithPaging([&] {
      const Checkpoint saved = strategy.is_sharded()
                                   ? ReadModelParts(files, resume->path)
                                   : resume->checkpoint;
      TORCH_CHECK(saved.parts.contains(kModelPart), "it has no weights");
      model = BuildModelAround(run.config, run.data->module().spec(),
                               saved.parts.at(kModelPart), files,
                               RunDirOf(resume->path));
      strategy.Shard(*model);
    });
    // Each rank has its own.
    RestoreModelState(resume->checkpoint, *model);
  });
  return model;
}

std::unique_ptr<Learner> NewLearner(const Components& run) {
  LearnerOptions options = LearnerOptionsOf(run.config);
  if (run.schedule_lengths->steps_per_epoch() > 0)
    options.steps_per_epoch = run.schedule_lengths->steps_per_epoch();
  std::unique_ptr<Learner> learner =
      OrThrow(Learner::Create(run.model, options));
  learner->set_strategy(run.strategy);
  return learner;
}

// What trying a run's model has shown.
struct DryRun {
  ModelSummary summary;
  int threads = 1;
  // It has the names that a validation gives, if they are known.
  std::optional<Metrics> validation;
};

// A resumed model is not tried, since a trial might move its state. `spare` is
// there for a branch, and for surgery that is still to come.
DryRun TryModel(const Components& run, const ResumePoint* resume, Model* spare,
                bool has_surgery) {
  const ExperimentConfig& config = run.config;
  DataModule& data = run.data->module();
  DryRun found;
  const auto try_one_batch = [&](Model& model) {
    const Trial trial = TryOneBatch(model, data, config);
    found.threads = ThreadsFor(trial.largest_operation,
                               AvailableThreads(ThisRank().local_size));
    // Such a loop may report any metric.
    if (run.own_loop) return;
    found.validation =
        ValidationPhase(data, config).count > 0 ? trial.metrics : Metrics();
    CheckMonitoredMetrics(config.checkpoint(), run.learner->optimizers(),
                          *found.validation);
  };
  found.summary = SummarizeModel(
      *run.model, config.trainer().weights_summary() == TrainerConfig::FULL,
      [&] {
        if (resume != nullptr) return;
        UpdateTree(data, 0, 0);
        UpdateTree(*run.model, 0, 0);
        try_one_batch(*run.model);
      });
  // A branch may have its own monitors and groups.
  const bool is_branch = resume != nullptr && resume->is_branch();
  if (is_branch) try_one_batch(*spare);
  if (resume == nullptr ||
      (is_branch &&
       !DiffConfigs(resume->former.optimizer(), config.optimizer()).empty()))
    OrThrow(run.learner->optimizers().CheckPatterns());
  if (resume == nullptr && run.data->module().splits().train != nullptr)
    CheckLorasHaveRun(*run.model);
  if (resume == nullptr) CheckSanity(*run.model, data, config);
  if (has_surgery) {
    const KeepRandomState keep_random_state;
    DryRunSurgery(config, *spare, data,
                  resume != nullptr ? resume->checkpoint.step : 0,
                  run.data->plan());
  }
  CheckTaps(config, run.learner->monitor(), spare,
            resume != nullptr ? &resume->former : nullptr);
  return found;
}

CallbackList::List BuildCallbacks(const Components& run,
                                  const DryRun& dry_run) {
  const RunOutline outline = {.model = run.model.get(),
                              .total_steps = run.data->plan().TotalSteps(),
                              .total_epochs = run.data->plan().TotalEpochs(),
                              .trial_validation = dry_run.validation};
  CallbackList::List built;
  for (const NamedCallback& named : CallbacksOf(run.config.trainer())) {
    InContext(named.field, [&] {
      built.push_back(
          OrThrow(Registry<Callback>::Global().Create(named.config, outline)));
    });
  }
  return built;
}

}  // namespace

BuiltRun BuildRun(const Start& start, const RunOptions& options, bool own_loop,
                  const std::shared_ptr<Strategy>& strategy,
                  RunOutputs& outputs) {
  const ResumePoint* const resume =
      start.resume.has_value() ? &*start.resume : nullptr;
  const bool is_branch = resume != nullptr && resume->is_branch();
  Console& console = outputs.console;
  const bool is_sharded = strategy->is_sharded();
  if (is_sharded) CheckCanShard(start.config, own_loop);
  LoadedData loaded =
      resume != nullptr
          ? LoadSameData(start.config, *resume, *strategy, outputs.files,
                         console)
          : LoadData(start.config, WarmStartHistory(start.config, console));
  CheckRanksHaveOneData(start.config, loaded.fingerprint, *strategy);
  if (own_loop) CheckFitsOwnLoop(start.config, *loaded.module);

  // Every rank runs the finders, so that none waits for as long as they take.
  const Findings found = resume == nullptr
                             ? RunFinders(loaded.module, start.config, console)
                             : Findings();
  if (is_branch && start.config.trainer().auto_lr_find()) {
    console.Warn(
        "trainer.auto_lr_find keeps the checkpoint's optimizer.lr on a "
        "branch; turn it off to set another");
  }
  const ExperimentConfig stored = WithValuesOfRankZero(
      WithFoundValues(start.config, found.values), *strategy);
  auto data = std::make_unique<TrainingData>(std::move(loaded), stored,
                                             strategy->rank());
  auto lengths = std::make_unique<ScheduleLengths>(stored, *data, resume);
  auto run = std::make_unique<Components>(
      Components{.config = lengths->AppliedTo(stored),
                 .strategy = strategy,
                 .data = std::move(data),
                 .schedule_lengths = std::move(lengths),
                 .user_state = options.state,
                 .own_loop = own_loop});
  const ExperimentConfig& config = run->config;
  const Progress first =
      resume != nullptr ? ProgressIn(resume->checkpoint) : Progress();
  for (const std::string& setting : IdleSettings(
           config, run->data->module(), run->data->plan(), first, is_branch))
    console.Warn(setting);
  // Its trial would train the whole model.
  if (resume == nullptr && !is_sharded)
    CheckDeterministic(run->data->shared_module(), config);

  const bool has_surgery = std::ranges::any_of(
      config.surgery(),
      [&](const auto& item) { return item.step() >= first.step; });
  const std::shared_ptr<Model> spare =
      has_surgery || is_branch ? NewModel(*run, resume, outputs.files)
                               : nullptr;
  run->model = NewModel(*run, resume, outputs.files);
  run->data->batches().FitBatchesTo(*run->model);
  run->learner = NewLearner(*run);
  if (is_sharded) CheckCanTrainShards(*run);
  const DryRun dry_run = TryModel(*run, resume, spare.get(), has_surgery);
  run->callbacks = std::make_unique<CallbackList>(BuildCallbacks(*run, dry_run),
                                                  options.callbacks);

  LoopState state = {.threads = dry_run.threads};
  if (resume != nullptr) {
    InContext(resume->path.string(), [&] {
      ResumeRun(
          is_sharded ? WithOwnShards(*resume, *run, outputs.files) : *resume,
          *run, state);
    });
    if (!is_branch)
      CheckRateIsLeft(resume->former, config, *run->data, first,
                      run->learner->optimizers());
  }
  // A mistake in declaring state must not wait for the first save.
  CaptureRun(*run, state, /*weights_only=*/false);
  strategy->FollowParameters(*run->model);
  return {std::move(run),
          std::move(state),
          {stored, dry_run.summary, found.lr_curve,
           is_branch ? RunDirOf(resume->path) : ""}};
}

}  // namespace sconce::internal
