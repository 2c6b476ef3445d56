#include "sconce/trainer/loop/fit_loop.h"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/modules/surgery.pb.h"
#include "sconce/modules/updateable.h"
#include "sconce/trainer/custom_step.h"
#include "sconce/trainer/device/memory.h"
#include "sconce/trainer/logging/announcements.h"
#include "sconce/trainer/logging/taps.h"
#include "sconce/trainer/loop/result.h"
#include "sconce/trainer/loop/start.h"
#include "sconce/trainer/optim/optimizer_set.h"
#include "sconce/trainer/options/option_checks.h"
#include "sconce/trainer/profiling/sections.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run/outputs.h"
#include "sconce/trainer/run/samples_file.h"
#include "sconce/trainer/state/training_data.h"
#include "sconce/trainer/step/finite.h"
#include "sconce/trainer/step/scheduled_surgery.h"

namespace sconce::internal {
namespace {

[[noreturn]] void FailNonFinite(const std::string& what) {
  throw StatusError(absl::AbortedError(
      absl::StrCat(what,
                   "; nothing since then was saved. In a new run, try a lower "
                   "optimizer.lr or trainer.gradient_clip_val")));
}

// Unlike InContext, it builds the context only for an error.
template <typename Work>
void InStep(const Progress& before, const Work& work) {
  const absl::Status status = CatchAsStatus(work);
  if (!status.ok())
    OrThrow(WithContext(status, absl::StrCat("step ", before.step + 1)));
}

void AddRates(OptimizerSet& optimizers, Metrics& logged) {
  for (const OptimizerSet::Member& member : optimizers.members()) {
    const std::string name =
        member.name == kMainOptimizer ? "lr" : "lr/" + member.name;
    for (std::size_t i = 0; i < member.rates.size(); ++i)
      logged[GroupName(name, i)] = member.rates[i];
  }
}

std::unique_ptr<Profiler> NewProfiler(const Components& run,
                                      const RunOutputs& outputs) {
  return Profiler::Create(run.config.trainer().profiler(),
                          outputs.writes() ? outputs.dir / kTraceName : "",
                          run.model->device());
}

}  // namespace

bool FitLoop::BeginStep() {
  if (over() || signal_ != 0) return false;
  if (profiler_ != nullptr) profiler_->BeginStep();
  run_.callbacks->TakeUpTrainingWeights(*run_.model);
  InStep(state_.progress, [&] { FollowData(); });
  step_ = std::make_unique<Step>(run_.data->plan().Next(state_.progress));
  Notify(&Callback::OnStepStart);
  InStep(state_.progress, [&] { PrepareModelAndData(); });
  return true;
}

void FitLoop::EndStep() {
  const std::unique_ptr<Step> step = std::move(step_);
  InStep(state_.progress, [&] {
    UpdateTreeEnd(run_.data->module(), state_.progress.epoch,
                  state_.progress.step);
  });
  step->taps.clear();
  state_.progress = step->planned.after;
  CountTime();
  CheckMaxTime();
  if (run_.own_loop) strategy_.Average(step->reported);

  Notify(&Callback::OnStepEnd);
  if (may_request_) AgreeOnEnding();
  Conclude(*step);
  if (profiler_ != nullptr) profiler_->EndStep();
}

void FitLoop::Conclude(Step& step) {
  if (step.validates() ||
      !LimitReached(run_.config.trainer(), state_.progress).empty())
    ValidateOnce(step);
  step.epoch_end_announced = true;
  if (state_.progress.ends_epoch()) {
    Notify(&Callback::OnEpochEnd);
    if (may_request_) AgreeOnEnding();
  }
  if (over()) ValidateOnce(step);
  const bool logs = step.planned.logs || !step.logged.empty() || over();
  const absl::Status written = logs ? Log(step) : absl::OkStatus();
  ReadInterrupts();
  SaveIfDue(/*log_failed=*/!written.ok(), step.logged);
  OrThrow(written);
  recorder_.Show(step.logged);
}

RunSummary FitLoop::Finish() {
  // A run may be over before its first step, if its limit was lowered.
  if (over() && (state_.ended_step != state_.progress.step ||
                 state_.latest.validated_step != state_.progress.step)) {
    Step none({});
    none.epoch_end_announced = true;
    ValidateOnce(none);
    if (state_.progress.step > 0) SaveIfDue(/*log_failed=*/false, none.logged);
  }
  CheckLoss();
  CheckWeights();
  saver_.Save(/*reason=*/{}, /*logged=*/{});
  saver_.Finish();
  if (profiler_ != nullptr) {
    const std::string profile = profiler_->Finish();
    prepared_.outputs.console.Say(profile);
    prepared_.outputs.WriteFile(kProfileName, profile + "\n");
  }
  return FinishRun(prepared_, saver_, recorder_, over() ? 0 : signal_);
}

FitLoop::FitLoop(PreparedRun& prepared)
    : prepared_(prepared),
      run_(*prepared.built.components),
      state_(prepared.built.state),
      strategy_(*run_.strategy),
      max_seconds_(MaxSeconds(run_.config.trainer())),
      threads_(StartRun(prepared)),
      switches_(run_.config.trainer()),
      recorder_(prepared),
      saver_(prepared, [this] { return recorder_.Sync(); }),
      handle_(run_, state_, saver_),
      profiler_(NewProfiler(run_, prepared.outputs)) {}

void FitLoop::Begin() {
  CheckMaxTime();
  may_request_ = strategy_.Any(run_.own_loop || !run_.callbacks->empty());
  Notify(&Callback::OnFitStart);
  AgreeOnEnding();
  counted_until_ = Clock::now();
  ReadInterrupts();
  AgreeOnSaving(/*due=*/false);
  if (const OwedValidation owed =
          std::exchange(state_.owed_validation, OwedValidation::kNone);
      owed != OwedValidation::kNone) {
    Step unfinished({.after = state_.progress,
                     .validates = owed == OwedValidation::kPlanned});
    Conclude(unfinished);
  }
}

void FitLoop::Notify(void (Callback::*event)(RunHandle&)) {
  if (run_.callbacks->empty()) return;
  const TimedSection section("callbacks");
  run_.callbacks->ForEach(
      [&](Callback& callback) { (callback.*event)(handle_); });
}

void FitLoop::FollowData() {
  TrainingData& data = *run_.data;
  RunOutputs& outputs = prepared_.outputs;
  const std::uint64_t val_digest = data.val_digest();
  if (!data.ReloadIfDue(run_.config, state_.progress, strategy_, *run_.model))
    return;
  // The record comes first, so that no sample is trained on without it.
  if (outputs.writes())
    WriteSamples(outputs.files, outputs.dir, data.samples());
  if (data.val_digest() != val_digest) saver_.ForgetScores();
  run_.schedule_lengths->Follow(run_.config, data.plan(), state_.progress,
                                run_.learner->optimizers());
}

bool FitLoop::HasSurgeryDue() const {
  return std::ranges::count(run_.config.surgery(), state_.progress.step,
                            &SurgeryConfig::step) > 0;
}

void FitLoop::PrepareModelAndData() {
  const Progress& now = state_.progress;
  ApplySurgeryDueAt(now.step, run_.config.surgery(), *run_.model);
  // It may have drawn new weights.
  if (HasSurgeryDue()) strategy_.BroadcastWeights(*run_.model);
  // Taps attach in steps that are not logged too: a tapped layer is not fused,
  // and rounding must not depend on when a run was stopped.
  if (!run_.config.taps().empty()) {
    // The step's own update may add the module to be tapped.
    UpdateTree(*run_.model, now.epoch, now.step);
    step_->taps =
        AttachTaps(run_.config.taps(), now.step + 1, handle_.monitor(),
                   step_->planned.logs ? &step_->record : nullptr);
  }
  UpdateTree(run_.data->module(), now.epoch, now.step);
}

void FitLoop::LearnFromData() {
  const Progress& now = state_.progress;
  absl::Status status = CatchAsStatus([&] {
    Learn(run_.data->batches().Batches(now, step_->planned.batches));
  });
  if (status.ok()) return;
  status = WithContext(status, absl::StrCat("step ", now.step + 1));
  // A resumed run would make this step's surgery a second time.
  if (HasSurgeryDue()) OrThrow(status);
  SaveAndFail(status);
}

void FitLoop::SaveAndFail(const absl::Status& error) {
  // A job that loses a rank goes back to its last checkpoint, and stays exact.
  if (strategy_.IsLostRank(error)) OrThrow(error);
  bool saved = false;
  CatchAsStatus([&] {
    CountTime();
    CheckLoss();
    CheckWeights();
    saved = saver_.SaveBeforeFailing();
  }).IgnoreError();
  if (saved)
    LOG(INFO) << "Saved step " << state_.progress.step << " before failing.";
  throw StatusError(error);
}

Loss FitLoop::Learn(std::span<const SizedBatch> batches) {
  const Progress& now = state_.progress;
  Loss loss;
  recorder_.speed().Measure(batches, [&] {
    loss = run_.learner->StepOver(batches, now.epoch, now.step);
  });
  std::int64_t samples = 0;
  for (const SizedBatch& batch : batches) samples += batch.samples;
  state_.loss.Add(loss, samples, now.step + 1);
  return loss;
}

void FitLoop::Report(const Metrics& metrics) {
  for (const auto& [name, value] : metrics) step_->reported[name] = value;
}

void FitLoop::ValidateOnce(Step& step) {
  const std::int64_t now = state_.progress.step;
  Phase phase = ValidationPhase(run_.data->module(), run_.config);
  phase.strategy = &strategy_;
  const bool validates = phase.count > 0 || !step.reported.empty();
  const bool is_new = std::exchange(state_.latest.validated_step, now) != now;
  const bool ends = over() && std::exchange(state_.ended_step, now) != now;
  if (!ends && !(validates && is_new)) return;
  CheckLoss();
  CountTime();
  if (!std::exchange(step.evaluation_announced, true))
    Notify(&Callback::OnEvaluationStart);
  if (ends) Notify(&Callback::OnTrainEnd);
  const bool has_new_weights = handle_.TakeNewResult();
  if (!validates || !(is_new || has_new_weights)) return;

  const Metrics metrics = Validate(step, phase);
  std::erase_if(state_.latest.values, [](const auto& metric) {
    return metric.first.starts_with("val/");
  });
  for (const auto& [name, value] : metrics)
    step.logged[name] = state_.latest.values[name] = value;
  if (is_new) {
    handle_.set_validation_is_extra(!step.validates());
    if (step.validates()) run_.learner->optimizers().Observe(metrics);
    run_.callbacks->ForEach([&](Callback& callback) {
      callback.OnValidationEnd(handle_, metrics);
    });
    if (may_request_) AgreeOnEnding();
  }
  CountTime(/*is_training=*/false);
}

Metrics FitLoop::Validate(Step& step, const Phase& phase) {
  Metrics metrics = step.reported;
  if (phase.count == 0) return metrics;
  const TimedSection section("validation");
  const absl::Status status = CatchAsStatus([&] {
    Evaluated evaluated = Evaluate(*run_.model, phase, run_.config,
                                   run_.data->module().spec(), &step.record);
    recorder_.NoteTensors("val", evaluated.tensors);
    metrics.merge(evaluated.metrics);
  });
  if (status.ok()) return metrics;
  state_.latest.validated_step = -1;
  // After the epoch's end only a run that is over validates, which Finish does.
  if (!step.epoch_end_announced)
    state_.owed_validation = step.validates() ? OwedValidation::kPlanned
                                              : OwedValidation::kOfLastStep;
  SaveAndFail(status);
}

absl::Status FitLoop::Log(Step& step) {
  const TimedSection section("logging");
  CheckLoss();
  if (const std::optional<double> loss = state_.loss.Take()) {
    step.logged["train/loss"] = state_.latest.values["train/loss"] = *loss;
    AddRates(run_.learner->optimizers(), step.logged);
  }
  if (run_.config.trainer().log_gpu_memory()) {
    for (const auto& [name, mib] : GpuMemoryMetrics(run_.model->device()))
      step.logged["gpu/" + name] = mib;
  }
  for (const auto& [name, value] : step.record.scalars)
    step.logged.emplace(name, value.item<double>());
  // Reading the loss has waited for the device, and that time is training too.
  CountTime();
  return recorder_.Write(step.logged, step.record, /*is_last=*/over());
}

void FitLoop::CheckMaxTime() {
  if (!max_seconds_.has_value()) return;
  state_.out_of_time = state_.elapsed_seconds >= *max_seconds_;
  AgreeOnEnding();
}

void FitLoop::ReadInterrupts() {
  if (prepared_.interrupts == nullptr) return;
  if (prepared_.interrupts->save.exchange(false)) saver_.Request("", {});
  signal_ = prepared_.interrupts->stop_signal;
}

void FitLoop::AgreeOnEnding() {
  const auto all = strategy_.Max(
      {state_.stop_requested ? 1 : 0, state_.out_of_time ? 1 : 0});
  state_.stop_requested = all[0] != 0;
  state_.out_of_time = all[1] != 0;
}

// Any rank's signal or request becomes every rank's.
bool FitLoop::AgreeOnSaving(bool due) {
  const auto all =
      strategy_.Max({signal_, saver_.has_requests() ? 1 : 0, due ? 1 : 0});
  signal_ = static_cast<int>(all[0]);
  if (all[1] != 0 && !saver_.has_requests()) saver_.Request("", {});
  return all[2] != 0;
}

void FitLoop::SaveIfDue(bool log_failed, const Metrics& logged) {
  SaveReason reason = saver_.Decide(over(), logged);
  const bool due = AgreeOnSaving(log_failed || saver_.HasWork(reason));
  const bool stopping = (signal_ != 0 && !over()) || log_failed;
  reason.complete = saver_.NeedsAllState(stopping);
  if (!due && !stopping) {
    saver_.ReserveOnce();
    return;
  }
  const TimedSection section("checkpoint");
  CountTime();
  CheckLoss();
  CheckWeights();
  saver_.Save(reason, logged);
}

void FitLoop::CountTime(bool is_training) {
  const Clock::time_point from = std::exchange(counted_until_, Clock::now());
  const double seconds =
      std::chrono::duration<double>(counted_until_ - from).count();
  state_.elapsed_seconds += seconds;
  if (is_training) state_.train_seconds += seconds;
}

void FitLoop::CheckLoss() {
  if (!run_.config.trainer().terminate_on_nan()) return;
  if (const auto bad = state_.loss.FirstNonFinite()) {
    FailNonFinite(
        absl::StrCat("the loss became ", bad->value, " at step ", bad->step));
  }
}

void FitLoop::CheckWeights() const {
  if (!run_.config.trainer().terminate_on_nan()) return;
  if (const auto name = FindNonFiniteWeight(
          *run_.model, run_.callbacks->training_weights())) {
    FailNonFinite(absl::StrCat(*name, " was no longer finite at step ",
                               state_.progress.step));
  }
}

RunSummary ReportFinished(PreparedRun& prepared, const RunSummary& summary) {
  RunOutputs& outputs = prepared.outputs;
  outputs.console.Say(
      absl::StrCat(outputs.dir.string(), " has already finished."));
  outputs.console.Say(
      DescribeSummary(summary, /*has_checkpoints=*/true, outputs.dir));
  return summary;
}

absl::Status FailRun(PreparedRun& prepared, std::unique_ptr<FitLoop> loop,
                     const absl::Status& error) {
  absl::Status cause = prepared.strategy->Fail(WithMemoryRemedy(error));
  if (loop != nullptr) loop->recorder().Fail(cause.message());
  // This comes before the loop's end, since a launcher may not wait for a save
  // that is under way.
  prepared.outputs.console.LogError(cause.message());
  return cause;
}

}  // namespace sconce::internal
