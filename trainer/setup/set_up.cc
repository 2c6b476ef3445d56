#include "sconce/trainer/setup/set_up.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "sconce/base/context.h"
#include "sconce/base/status.h"
#include "sconce/config/diff.h"
#include "sconce/modules/updateable.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/callbacks/swa.pb.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/device/threads.h"
#include "sconce/trainer/distributed/data_parallel.h"
#include "sconce/trainer/logging/taps.h"
#include "sconce/trainer/setup/agreement.h"
#include "sconce/trainer/load/build.h"
#include "sconce/trainer/setup/dry_run.h"
#include "sconce/trainer/setup/finders.h"
#include "sconce/trainer/setup/idle_settings.h"
#include "sconce/trainer/state/training_data.h"
#include "sconce/trainer/load/run_data.h"
#include "sconce/trainer/load/saved_model.h"
#include "sconce/trainer/state/schedule_lengths.h"
#include "sconce/trainer/load/warm_start.h"

namespace sconce::internal {
namespace {

// Builds a run, in the order of its methods.
class Preparation {
 public:
  Preparation(const std::optional<ResumePoint>& resume, FileSystem& files,
              Console& console, RunState& run)
      : resume_(resume.has_value() ? &*resume : nullptr),
        is_branch_(resume_ != nullptr &&
                   resume_->continuation == Continuation::kBranch),
        step_(resume_ != nullptr ? resume_->checkpoint.step : 0),
        files_(files),
        console_(console),
        run_(run),
        config_(run.config) {}

  void PrepareData() {
    if (resume_ != nullptr) {
      LoadSameData(*resume_, files_, console_, run_);
    } else {
      LoadData(WarmStartHistory(config_, console_), run_);
    }
    CheckRanksHaveOneData(run_);
    if (run_.own_loop) CheckFitsOwnLoop(config_, *run_.data);
    if (resume_ == nullptr) {
      // Every rank tunes, so that none waits for as long as that takes.
      run_.rate_curve = Tune(run_.data, console_, config_);
      ShareTunedValues(run_);
    }
    if (is_branch_ && config_.trainer().auto_lr_find()) {
      console_.Warn(
          "trainer.auto_lr_find keeps the checkpoint's optimizer.lr on a "
          "branch; turn it off to set another");
    }
    PlanRun(run_);
    run_.schedule_unit =
        resume_ != nullptr && !is_branch_
            ? ScheduleUnitIn(resume_->checkpoint, resume_->former, run_)
            : run_.plan->StepsPerEpoch().value_or(0);
    const Progress start =
        resume_ != nullptr ? ProgressIn(resume_->checkpoint) : Progress();
    ResolveScheduleLengths(resume_ != nullptr ? &resume_->former : nullptr,
                           is_branch_, start, run_);
    for (const std::string& setting :
         IdleSettings(config_, *run_.data, *run_.plan, start, is_branch_)) {
      console_.Warn(setting);
    }
  }

  void PrepareModel() {
    const bool has_surgery = std::ranges::any_of(
        config_.surgery(),
        [&](const auto& item) { return item.step() >= step_; });
    const std::shared_ptr<Model> spare =
        has_surgery || is_branch_ ? NewModel() : nullptr;
    run_.model = NewModel();
    run_.feed->FitBatchesTo(*run_.model);
    LearnerOptions options = LearnerOptionsOf(config_);
    if (run_.own_loop || !run_.callbacks.empty())
      options.cuda_graph = config_.trainer().cuda_graph();
    if (run_.schedule_unit > 0) options.steps_per_epoch = run_.schedule_unit;
    run_.learner = OrThrow(Learner::Create(run_.model, options));
    // A resumed model is not tried, since a trial might move its state.
    run_.model_summary = SummarizeModel(
        *run_.model, config_.trainer().weights_summary() == TrainerConfig::FULL,
        [&] {
          if (resume_ == nullptr) TryFirstStep();
        });
    // A branch may have its own monitors and groups.
    if (is_branch_) Try(*spare);
    if (resume_ == nullptr ||
        (is_branch_ &&
         !DiffConfigs(resume_->former.optimizer(), config_.optimizer())
              .empty())) {
      OrThrow(run_.learner->optimizers().CheckPatterns());
    }
    if (resume_ == nullptr) CheckSanity(*run_.model, *run_.data, config_);
    if (has_surgery) {
      const KeepRandomState keep_random_state;
      DryRunSurgery(config_, *spare, *run_.data, step_, *run_.plan);
    }
    CheckTaps(spare.get());
  }

  void PrepareCallbacks() {
    const TrainerConfig& trainer = config_.trainer();
    const RunOutline outline = {.model = run_.model.get(),
                                .total_steps = run_.plan->TotalSteps(),
                                .total_epochs = run_.plan->TotalEpochs(),
                                .trial_validation = trial_validation_};
    const auto add = [&](const CallbackConfig& slot, const std::string& field) {
      InContext(field, [&] {
        run_.configured_callbacks.push_back(
            OrThrow(Registry<Callback>::Global().Create(slot, outline)));
      });
    };
    for (int i = 0; i < trainer.callbacks_size(); ++i) {
      add(trainer.callbacks(i), absl::StrCat("trainer.callbacks[", i, "]"));
    }
    const auto is_swa = [](const CallbackConfig& slot) {
      return slot.HasExtension(swa);
    };
    if (trainer.stochastic_weight_avg() &&
        std::ranges::none_of(trainer.callbacks(), is_swa)) {
      CallbackConfig slot;
      slot.MutableExtension(swa);
      add(slot, "trainer.stochastic_weight_avg");
    }
  }

  void Restore() {
    if (resume_ != nullptr) {
      InContext(resume_->path.string(), [&] {
        RestoreRun(resume_->checkpoint, resume_->former, is_branch_, run_);
      });
      if (!is_branch_) CheckRateIsLeft(resume_->former, run_);
    }
    // Its folder has none of the checkpoints that earned them.
    if (is_branch_) {
      run_.best_scores.clear();
      run_.ended_step = -1;
    }
    if (resume_ != nullptr && Leads(run_.ranks.get())) {
      const DataFingerprint former = FingerprintIn(resume_->checkpoint);
      // They were earned on other validation samples.
      if (former.val_digest != 0 &&
          former.val_digest != run_.fingerprint.val_digest)
        run_.best_scores.clear();
    }
    // Data that is built again may also have shrunk.
    const std::optional<std::int64_t> samples = run_.feed->epoch().samples;
    if (run_.progress.position > 0 && samples.has_value() &&
        run_.progress.position >= *samples) {
      run_.progress = {.step = run_.progress.step,
                       .epoch = run_.progress.epoch + 1};
    }
    // So that a mistake in declaring state does not wait for the first save.
    CaptureRun(run_, /*weights_only=*/false);
  }

  void JoinCopies() {
    if (run_.ranks == nullptr) return;
    run_.parallel = std::make_shared<DataParallel>(*run_.ranks, *run_.model,
                                                   config_.trainer());
    run_.parallel->FollowParameters();
    run_.learner->set_parallel(run_.parallel);
  }

 private:
  std::shared_ptr<Model> NewModel() {
    if (resume_ == nullptr) return BuildNewModel(config_, *run_.data);
    std::shared_ptr<Model> model;
    InContext(resume_->path.string(), [&] {
      model = RestoreModel(config_, run_.data->spec(), resume_->checkpoint,
                           files_, RunDirOf(resume_->path));
    });
    return model;
  }

  void TryFirstStep() {
    UpdateTree(*run_.data, 0, 0);
    UpdateTree(*run_.model, 0, 0);
    run_.threads =
        ThreadsFor(Try(*run_.model).largest_operation, at::get_num_threads());
  }

  Trial Try(Model& model) {
    Trial trial = TryOneBatch(model, *run_.data, config_);
    // Such a loop may report any metric.
    if (run_.own_loop) return trial;
    const bool validates = ValidationPhase(*run_.data, config_).count > 0;
    trial_validation_ = validates ? trial.metrics : Metrics();
    CheckMonitoredMetrics(config_.checkpoint(), run_.learner->optimizers(),
                          *trial_validation_);
    return trial;
  }

  // A tap may name what only surgery adds. `operated` is null without surgery.
  void CheckTaps(Model* operated) {
    const TapList& taps = config_.taps();
    Monitor later(operated);
    for (int i = 0; i < taps.size(); ++i) {
      const auto same_path = [&](const TapConfig& former) {
        return former.path() == taps[i].path();
      };
      const bool checked_before =
          resume_ != nullptr &&
          std::ranges::any_of(resume_->former.taps(), same_path);
      if (checked_before || CheckTapPath(taps[i], later).ok()) continue;
      OrThrow(WithContext(CheckTapPath(taps[i], run_.learner->monitor()),
                          absl::StrCat("taps[", i, "].path")));
    }
  }

  const ResumePoint* resume_;
  bool is_branch_;
  std::int64_t step_;
  FileSystem& files_;
  Console& console_;
  RunState& run_;
  ExperimentConfig& config_;
  std::optional<Metrics> trial_validation_;
};

}  // namespace

void PrepareRun(const std::optional<ResumePoint>& resume, FileSystem& files,
                Console& console, RunState& run) {
  Preparation preparation(resume, files, console, run);
  preparation.PrepareData();
  preparation.PrepareModel();
  preparation.PrepareCallbacks();
  preparation.Restore();
  preparation.JoinCopies();
}

}  // namespace sconce::internal
