#include "sconce/trainer/fit_loop.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/modules/updateable.h"
#include "sconce/trainer/evaluation.h"
#include "sconce/trainer/finite.h"
#include "sconce/trainer/logging/taps.h"
#include "sconce/trainer/scheduled_surgery.h"

namespace sconce::internal {
namespace {

[[noreturn]] void FailNonFinite(const std::string& what) {
  throw StatusError(absl::AbortedError(
      absl::StrCat(what,
                   "; nothing since then was saved. In a new run, try a lower "
                   "optimizer.lr or trainer.gradient_clip_val")));
}

}  // namespace

FitLoop::FitLoop(RunState& run, MetricsLog& log, Saver& saver, Console& console,
                 Interrupts* interrupts)
    : run_(run),
      log_(log),
      saver_(saver),
      interrupts_(interrupts),
      plan_(run.config.trainer()),
      batches_(*run.data->splits().train, run.config.data(),
               run.config.seed()) {
  if (run.config.trainer().enable_progress_bar()) {
    bar_.emplace(console, run.progress.step,
                 plan_.TotalSteps(batches_.batches_per_epoch()), Clock::now());
  }
}

int FitLoop::Run() {
  Notify(&Callback::OnFitStart);
  counted_until_ = Clock::now();
  int signal = ReadInterrupts();
  while (!over() && signal == 0) {
    LogRecord record;
    Metrics line;
    const bool logged = plan_.LogsAt(AfterNextStep());
    const LogCapture capture(logged ? &record : nullptr);

    TakeStep(logged ? &record : nullptr);
    Notify(&Callback::OnStepEnd);
    if (plan_.ValidatesAt(progress())) ValidateOnce(record, line);
    if (progress().ends_epoch()) Notify(&Callback::OnEpochEnd);
    if (over()) ValidateOnce(record, line);

    const absl::Status written =
        logged || over() ? WriteLine(record, line) : absl::OkStatus();
    signal = ReadInterrupts();
    SaveIfDue(/*stopping=*/(signal != 0 && !over()) || !written.ok(), line);
    OrThrow(written);
    if (bar_.has_value()) {
      bar_->Update(progress(), line, run_.validated_step == progress().step,
                   Clock::now());
    }
  }
  // A run may be over before its first step, if its limit was lowered.
  LogRecord unlogged;
  Metrics metrics;
  if (over()) ValidateOnce(unlogged, metrics);
  CheckLoss();
  CheckWeights();
  saver_.Save(/*occasion=*/{}, /*line=*/{});
  saver_.Finish();
  return over() ? 0 : signal;
}

void FitLoop::RequestCheckpoint(const std::string& name,
                                const std::filesystem::path& folder) {
  saver_.Request(name, folder);
}

bool FitLoop::over() const {
  return run_.stop_requested || !plan_.LimitReached(progress()).empty();
}

Progress FitLoop::AfterNextStep() const {
  const auto [step, epoch, position] = progress();
  const std::int64_t next = position + batches_.SizeAt(position);
  if (next < batches_.samples_per_epoch()) return {step + 1, epoch, next};
  return {step + 1, epoch + 1, 0};
}

void FitLoop::Notify(void (Callback::*event)(RunHandle&)) {
  for (const auto& callback : run_.callbacks) ((*callback).*event)(*this);
}

void FitLoop::TakeStep(LogRecord* record) {
  const auto [step, epoch, position] = progress();
  const absl::Status status = CatchAsStatus([&] {
    ApplySurgeryDueAt(step, run_.config.surgery(), model());
    std::vector<TapHandle> taps;
    if (record != nullptr && !run_.config.taps().empty()) {
      // The step's own update may add the module to be tapped.
      UpdateTree(model(), epoch, step);
      taps = AttachTaps(run_.config.taps(), step + 1, monitor(), *record);
    }
    UpdateTree(*run_.data, epoch, step);
    Loss loss = run_.learner->Step(batches_.At(epoch, position), epoch, step);
    UpdateTreeEnd(*run_.data, epoch, step);
    run_.loss.Add(std::move(loss), batches_.SizeAt(position), step + 1);
  });
  if (!status.ok())
    OrThrow(WithContext(status, absl::StrCat("step ", step + 1)));
  run_.progress = AfterNextStep();
}

void FitLoop::ValidateOnce(LogRecord& record, Metrics& line) {
  if (std::exchange(run_.validated_step, progress().step) == progress().step ||
      run_.data->splits().val == nullptr) {
    return;
  }
  CheckLoss();
  CountTime();
  const Metrics metrics =
      Evaluate(model(), *run_.data->splits().val,
               {.prefix = "val/",
                .batch_size = run_.config.data().batch_size(),
                .record = &record});
  std::erase_if(run_.latest, [](const auto& metric) {
    return metric.first.starts_with("val/");
  });
  run_.latest.insert(metrics.begin(), metrics.end());
  line.insert(metrics.begin(), metrics.end());
  for (const auto& callback : run_.callbacks) {
    callback->OnValidationEnd(*this, metrics);
  }
  counted_until_ = Clock::now();
}

absl::Status FitLoop::WriteLine(const LogRecord& record, Metrics& line) {
  CheckLoss();
  line["train/loss"] = run_.latest["train/loss"] = run_.loss.Take();
  const std::vector<double> rates =
      run_.learner->LearningRates(progress().step - 1);
  line["lr"] = rates.front();
  for (std::size_t i = 1; i < rates.size(); ++i) {
    line[absl::StrCat("lr/group", i - 1)] = rates[i];
  }
  for (const auto& [name, value] : record.scalars) {
    line.emplace(name, value.item<double>());
  }
  return log_.Write(progress(), line, record);
}

int FitLoop::ReadInterrupts() {
  if (interrupts_ == nullptr) return 0;
  if (interrupts_->save.exchange(false)) saver_.Request("", {});
  return interrupts_->stop_signal;
}

void FitLoop::SaveIfDue(bool stopping, const Metrics& line) {
  const Saver::Occasion occasion = saver_.Decide(over(), stopping, line);
  CountTime();
  if (!saver_.HasWork(occasion)) {
    saver_.ReserveOnce();
    return;
  }
  CheckLoss();
  CheckWeights();
  saver_.Save(occasion, line);
}

void FitLoop::CountTime() {
  const Clock::time_point from = std::exchange(counted_until_, Clock::now());
  run_.train_seconds +=
      std::chrono::duration<double>(counted_until_ - from).count();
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
  if (const auto name = FindNonFiniteWeight(*run_.model)) {
    FailNonFinite(
        absl::StrCat(*name, " was no longer finite at step ", progress().step));
  }
}

}  // namespace sconce::internal
