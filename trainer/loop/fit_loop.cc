#include "sconce/trainer/loop/fit_loop.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/modules/updateable.h"
#include "sconce/trainer/device/memory.h"
#include "sconce/trainer/distributed/data_parallel.h"
#include "sconce/trainer/evaluate/evaluation.h"
#include "sconce/trainer/logging/taps.h"
#include "sconce/trainer/options/option_checks.h"
#include "sconce/trainer/profiling/sections.h"
#include "sconce/trainer/run/samples_file.h"
#include "sconce/trainer/setup/agreement.h"
#include "sconce/trainer/run/rank_states.h"
#include "sconce/trainer/state/training_data.h"
#include "sconce/trainer/state/schedule_lengths.h"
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

void AddRates(OptimizerSet& optimizers, Metrics& line) {
  for (const OptimizerSet::Member& member : optimizers.members()) {
    const std::string name =
        member.name == kMainOptimizer ? "lr" : "lr/" + member.name;
    for (std::size_t i = 0; i < member.rates.size(); ++i)
      line[GroupName(name, i)] = member.rates[i];
  }
}

}  // namespace

bool FitLoop::BeginStep() {
  if (over() || signal_ != 0) return false;
  if (profiler_ != nullptr) profiler_->BeginStep();
  handle_.TakeUpTrainingWeights();
  InStep(run_.progress, [&] { FollowData(); });
  step_ = std::make_unique<Step>(run_.plan->Next(run_.progress));
  Notify(&Callback::OnStepStart);
  InStep(run_.progress, [&] { PrepareModelAndData(); });
  return true;
}

void FitLoop::EndStep() {
  const std::unique_ptr<Step> step = std::move(step_);
  InStep(run_.progress, [&] {
    UpdateTreeEnd(*run_.data, run_.progress.epoch, run_.progress.step);
  });
  step->taps.clear();
  run_.progress = step->planned.after;
  CountTime();
  run_.out_of_time =
      max_seconds_.has_value() && run_.elapsed_seconds >= *max_seconds_;
  if (max_seconds_.has_value()) AgreeOnEnding();
  if (run_.own_loop) AverageOverRanks(run_, step->reported);

  Notify(&Callback::OnStepEnd);
  if (may_request_) AgreeOnEnding();
  Conclude(*step);
  if (profiler_ != nullptr) profiler_->EndStep();
}

void FitLoop::Conclude(Step& step) {
  if (step.validates() ||
      !LimitReached(run_.config.trainer(), run_.progress).empty())
    ValidateOnce(step);
  step.epoch_end_announced = true;
  if (run_.progress.ends_epoch()) {
    Notify(&Callback::OnEpochEnd);
    if (may_request_) AgreeOnEnding();
  }
  if (over()) ValidateOnce(step);
  const bool logs = step.planned.logs || !step.line.empty() || over();
  const absl::Status written = logs ? WriteLine(step) : absl::OkStatus();
  ReadInterrupts();
  SaveIfDue(/*log_failed=*/!written.ok(), step.line);
  OrThrow(written);
  recorder_.Show(step.line);
}

int FitLoop::Finish() {
  // A run may be over before its first step, if its limit was lowered.
  if (over() && (run_.ended_step != run_.progress.step ||
                 run_.validated_step != run_.progress.step)) {
    Step none({});
    none.epoch_end_announced = true;
    ValidateOnce(none);
    if (run_.progress.step > 0) SaveIfDue(/*log_failed=*/false, none.line);
  }
  CheckLoss();
  CheckWeights();
  GatherRankStates(run_);
  saver_.Save(/*reason=*/{}, /*line=*/{});
  saver_.Finish();
  return over() ? 0 : signal_;
}

FitLoop::FitLoop(RunState& run, Recorder& recorder, Saver& saver,
                 FileSystem& files, std::filesystem::path run_dir,
                 Interrupts* interrupts, Profiler* profiler)
    : run_(run),
      recorder_(recorder),
      saver_(saver),
      files_(files),
      run_dir_(std::move(run_dir)),
      interrupts_(interrupts),
      profiler_(profiler),
      handle_(run, saver),
      max_seconds_(MaxSeconds(run.config.trainer())) {
  for (const auto& callback : run.configured_callbacks)
    callbacks_.push_back(callback.get());
  for (const auto& callback : run.callbacks)
    callbacks_.push_back(callback.get());
  run.out_of_time =
      max_seconds_.has_value() && run.elapsed_seconds >= *max_seconds_;
  may_request_ = run.ranks != nullptr &&
                 run.ranks->Any(run.own_loop || !callbacks_.empty());
  Notify(&Callback::OnFitStart);
  AgreeOnEnding();
  counted_until_ = Clock::now();
  ReadInterrupts();
  AgreeOnSaving(/*due=*/false);
  if (const OwedValidation owed =
          std::exchange(run_.owed_validation, OwedValidation::kNone);
      owed != OwedValidation::kNone) {
    Step unfinished({.after = run_.progress,
                     .validates = owed == OwedValidation::kPlanned});
    Conclude(unfinished);
  }
}

void FitLoop::Notify(void (Callback::*event)(RunHandle&)) {
  if (callbacks_.empty()) return;
  const TimedSection section("callbacks");
  for (Callback* const callback : callbacks_) (callback->*event)(handle_);
}

void FitLoop::FollowData() {
  const std::uint64_t val_digest = run_.fingerprint.val_digest;
  if (!ReloadDataIfDue(run_)) return;
  // The record comes first, so that no sample is trained on without it.
  if (!run_dir_.empty())
    WriteSamples(files_, run_dir_, {run_.fingerprint, run_.split});
  if (run_.fingerprint.val_digest != val_digest) saver_.ForgetScores();
  FitScheduleLengths(run_);
}

void FitLoop::PrepareModelAndData() {
  const Progress& now = run_.progress;
  ApplySurgeryDueAt(now.step, run_.config.surgery(), *run_.model);
  // It may have drawn new weights.
  if (run_.ranks != nullptr &&
      std::ranges::count(run_.config.surgery(), now.step,
                         &SurgeryConfig::step) > 0) {
    ShareWeights(*run_.ranks, *run_.model);
  }
  // Also in steps that are not logged: a tapped layer is not fused, and
  // rounding must not depend on when a run was stopped.
  if (!run_.config.taps().empty()) {
    // The step's own update may add the module to be tapped.
    UpdateTree(*run_.model, now.epoch, now.step);
    step_->taps =
        AttachTaps(run_.config.taps(), now.step + 1, handle_.monitor(),
                   step_->planned.logs ? &step_->record : nullptr);
  }
  UpdateTree(*run_.data, now.epoch, now.step);
}

void FitLoop::LearnFromData() {
  const Progress& now = run_.progress;
  absl::Status status = CatchAsStatus(
      [&] { Learn(run_.feed->Window(now, step_->planned.batches)); });
  if (status.ok()) return;
  status = WithContext(status, absl::StrCat("step ", now.step + 1));
  // A resumed run would make this step's surgery a second time.
  if (std::ranges::count(run_.config.surgery(), now.step,
                         &SurgeryConfig::step) > 0)
    OrThrow(status);
  SaveAndFail(status);
}

void FitLoop::SaveAndFail(const absl::Status& error) {
  // A job that loses a rank goes back to its last checkpoint, and stays exact.
  if (run_.ranks != nullptr && absl::IsUnavailable(error)) OrThrow(error);
  bool saved = false;
  CatchAsStatus([&] {
    CountTime();
    CheckLoss();
    CheckWeights();
    saved = saver_.SaveBeforeFailing(files_, run_dir_);
  }).IgnoreError();
  if (saved)
    LOG(INFO) << "Saved step " << run_.progress.step << " before failing.";
  throw StatusError(error);
}

Loss FitLoop::Learn(std::span<const SizedBatch> window) {
  const Progress& now = run_.progress;
  Loss loss = run_.learner->StepOver(window, now.epoch, now.step);
  std::int64_t samples = 0;
  for (const SizedBatch& batch : window) samples += batch.samples;
  run_.loss.Add(loss, samples, now.step + 1);
  return loss;
}

void FitLoop::Report(const Metrics& metrics) {
  for (const auto& [name, value] : metrics) step_->reported[name] = value;
}

void FitLoop::ValidateOnce(Step& step) {
  const std::int64_t now = run_.progress.step;
  Phase phase = ValidationPhase(*run_.data, run_.config);
  phase.ranks = run_.ranks.get();
  const bool validates = phase.count > 0 || !step.reported.empty();
  const bool is_new = std::exchange(run_.validated_step, now) != now;
  const bool ends = over() && std::exchange(run_.ended_step, now) != now;
  if (!ends && !(validates && is_new)) return;
  CheckLoss();
  CountTime();
  if (!std::exchange(step.evaluation_announced, true))
    Notify(&Callback::OnEvaluationStart);
  if (ends) Notify(&Callback::OnTrainEnd);
  const bool has_new_weights = handle_.TakeNewResult();
  if (!validates || !(is_new || has_new_weights)) return;

  const Metrics metrics = Validate(step, phase);
  std::erase_if(run_.latest, [](const auto& metric) {
    return metric.first.starts_with("val/");
  });
  for (const auto& [name, value] : metrics)
    step.line[name] = run_.latest[name] = value;
  if (is_new) {
    handle_.set_validation_is_extra(!step.validates());
    if (step.validates()) run_.learner->optimizers().Observe(metrics);
    for (Callback* const callback : callbacks_)
      callback->OnValidationEnd(handle_, metrics);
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
                                   run_.data->spec(), &step.record);
    recorder_.NoteTensors("val", evaluated.tensors);
    metrics.merge(evaluated.metrics);
  });
  if (status.ok()) return metrics;
  run_.validated_step = -1;
  // After the epoch's end only a run that is over validates, which Finish does.
  if (!step.epoch_end_announced)
    run_.owed_validation = step.validates() ? OwedValidation::kPlanned
                                            : OwedValidation::kOfLastStep;
  SaveAndFail(status);
}

absl::Status FitLoop::WriteLine(Step& step) {
  const TimedSection section("logging");
  CheckLoss();
  if (const std::optional<double> loss = run_.loss.Take()) {
    step.line["train/loss"] = run_.latest["train/loss"] = *loss;
    AddRates(run_.learner->optimizers(), step.line);
  }
  if (run_.config.trainer().log_gpu_memory()) {
    for (const auto& [name, mib] : GpuMemoryMetrics(run_.data->device()))
      step.line["gpu/" + name] = mib;
  }
  for (const auto& [name, value] : step.record.scalars)
    step.line.emplace(name, value.item<double>());
  return recorder_.Write(step.line, step.record);
}

void FitLoop::ReadInterrupts() {
  if (interrupts_ == nullptr) return;
  if (interrupts_->save.exchange(false)) saver_.Request("", {});
  signal_ = interrupts_->stop_signal;
}

void FitLoop::AgreeOnEnding() {
  if (run_.ranks == nullptr) return;
  const TimedSection section("ranks");
  const auto all =
      run_.ranks->Max({run_.stop_requested ? 1 : 0, run_.out_of_time ? 1 : 0});
  run_.stop_requested = all[0] != 0;
  run_.out_of_time = all[1] != 0;
}

// Any rank's signal or request becomes every rank's.
bool FitLoop::AgreeOnSaving(bool due) {
  if (run_.ranks == nullptr) return due;
  const TimedSection section("ranks");
  const auto all =
      run_.ranks->Max({signal_, saver_.has_requests() ? 1 : 0, due ? 1 : 0});
  signal_ = static_cast<int>(all[0]);
  if (all[1] != 0 && !saver_.has_requests()) saver_.Request("", {});
  return all[2] != 0;
}

void FitLoop::SaveIfDue(bool log_failed, const Metrics& line) {
  Saver::SaveReason reason = saver_.Decide(over(), line);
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
  GatherRankStates(run_);
  saver_.Save(reason, line);
}

void FitLoop::CountTime(bool is_training) {
  const Clock::time_point from = std::exchange(counted_until_, Clock::now());
  const double seconds =
      std::chrono::duration<double>(counted_until_ - from).count();
  run_.elapsed_seconds += seconds;
  if (is_training) run_.train_seconds += seconds;
}

void FitLoop::CheckLoss() {
  if (!run_.config.trainer().terminate_on_nan()) return;
  if (const auto bad = run_.loss.FirstNonFinite()) {
    FailNonFinite(
        absl::StrCat("the loss became ", bad->value, " at step ", bad->step));
  }
}

void FitLoop::CheckWeights() const {
  if (!run_.config.trainer().terminate_on_nan()) return;
  if (const auto name =
          FindNonFiniteWeight(*run_.model, run_.training_weights)) {
    FailNonFinite(absl::StrCat(*name, " was no longer finite at step ",
                               run_.progress.step));
  }
}

}  // namespace sconce::internal
