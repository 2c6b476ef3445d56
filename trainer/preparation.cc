#include "sconce/trainer/preparation.h"

#include <algorithm>
#include <functional>
#include <memory>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/config/diff.h"
#include "sconce/config/slot.h"
#include "sconce/modules/updateable.h"
#include "sconce/trainer/components.h"
#include "sconce/trainer/data/batches.h"
#include "sconce/trainer/idle_settings.h"
#include "sconce/trainer/logging/taps.h"
#include "sconce/trainer/plan.h"
#include "sconce/trainer/random_state.h"
#include "sconce/trainer/rehearsal.h"
#include "sconce/trainer/run/saved_model.h"
#include "sconce/trainer/threads.h"

namespace sconce::internal {
namespace {

void ResolveSchedule(const std::optional<ResumePoint>& resume,
                     std::optional<std::int64_t> total_steps,
                     ExperimentConfig& config) {
  if (!HasSlotChoice(config.schedule()) ||
      config.schedule().has_total_steps()) {
    return;
  }
  if (resume && resume->continuation == Continuation::kResume &&
      resume->former.schedule().has_total_steps()) {
    total_steps = resume->former.schedule().total_steps();
  }
  if (total_steps.has_value()) {
    config.mutable_schedule()->set_total_steps(
        std::max<std::int64_t>(*total_steps, 1));
  }
}

std::unique_ptr<Learner> BuildLearner(const ExperimentConfig& config,
                                      const std::shared_ptr<Model>& model) {
  return OrThrow(Learner::Create(
      model, {.optimizer = config.optimizer(),
              .schedule = config.schedule(),
              .gradient_clip_val = config.trainer().gradient_clip_val()}));
}

// A tap may name what only surgery adds. `operated` is null without surgery.
void CheckTaps(const TapList& taps, const TapList& checked_before,
               Monitor& monitor, Model* operated) {
  Monitor later(operated);
  for (int i = 0; i < taps.size(); ++i) {
    const auto same_path = [&](const TapConfig& former) {
      return former.path() == taps[i].path();
    };
    if (std::ranges::any_of(checked_before, same_path) ||
        CheckTapPath(taps[i], later).ok()) {
      continue;
    }
    OrThrow(WithContext(CheckTapPath(taps[i], monitor),
                        absl::StrCat("taps[", i, "].path")));
  }
}

void CheckFirstStep(RunState& run) {
  UpdateTree(*run.data, 0, 0);
  UpdateTree(*run.model, 0, 0);
  const Trial trial =
      TryOneBatch(*run.model, *run.data, run.config.data().batch_size());
  CheckMonitoredMetric(run.config.checkpoint(), trial, *run.data);
  run.threads = ThreadsFor(trial.largest_operation, at::get_num_threads());
  OrThrow(WithContext(run.learner->optimizer().CheckGroups(), "optimizer"));
}

// A branch may have its own monitor and groups.
void CheckBranch(const ResumePoint& branch, Model& spare, RunState& run) {
  CheckMonitoredMetric(
      run.config.checkpoint(),
      TryOneBatch(spare, *run.data, run.config.data().batch_size()), *run.data);
  if (!DiffConfigs(branch.former.optimizer(), run.config.optimizer()).empty()) {
    OrThrow(WithContext(run.learner->optimizer().CheckGroups(), "optimizer"));
  }
}

void InContextOf(const ResumePoint& resume, const std::function<void()>& work) {
  OrThrow(WithContext(CatchAsStatus(work), resume.path.string()));
}

}  // namespace

void PrepareRun(const std::optional<ResumePoint>& resume, FileSystem& files,
                Console& console, RunState& run) {
  ExperimentConfig& config = run.config;
  run.data = BuildData(config);
  run.fingerprint = FingerprintOf(*run.data);
  if (resume) CheckSameData(*resume, config, run.fingerprint, console);
  const std::int64_t steps_per_epoch =
      TrainingBatches(*run.data->splits().train, config.data(), config.seed())
          .batches_per_epoch();
  const auto total_steps = Plan(config.trainer()).TotalSteps(steps_per_epoch);
  ResolveSchedule(resume, total_steps, config);
  const std::int64_t step = resume ? resume->checkpoint.step : 0;
  const bool is_branch =
      resume && resume->continuation == Continuation::kBranch;
  for (const std::string& setting :
       IdleSettings(config, is_branch ? step : 0, steps_per_epoch)) {
    console.Warn(setting);
  }

  const auto build_model = [&] {
    if (!resume) return BuildModel(config, run.data->spec());
    std::shared_ptr<Model> model;
    InContextOf(*resume, [&] {
      model = RestoreModel(config, run.data->spec(), resume->checkpoint, files,
                           RunDirOf(resume->path));
    });
    return model;
  };
  const bool has_surgery = std::ranges::any_of(
      config.surgery(), [&](const auto& item) { return item.step() >= step; });
  const std::shared_ptr<Model> spare =
      has_surgery || is_branch ? build_model() : nullptr;

  run.model = build_model();
  run.learner = BuildLearner(config, run.model);
  if (!resume) CheckFirstStep(run);
  if (is_branch) CheckBranch(*resume, *spare, run);
  if (has_surgery) {
    const KeepRandomState keep_random_state;
    RehearseSurgery(config, *spare, *run.data, step, steps_per_epoch);
  }
  CheckTaps(config.taps(), resume ? resume->former.taps() : TapList(),
            run.learner->monitor(), spare.get());
  if (resume)
    InContextOf(*resume, [&] { RestoreRun(resume->checkpoint, run); });
  // Its folder has none of the checkpoints that earned them.
  if (is_branch) run.best_scores.clear();
  // So that a mistake in declaring state does not wait for the first save.
  CaptureRun(run, /*weights_only=*/false);
}

}  // namespace sconce::internal
