#ifndef SCONCE_TRAINER_LOOP_FIT_LOOP_H_
#define SCONCE_TRAINER_LOOP_FIT_LOOP_H_

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "sconce/modules/logger.h"
#include "sconce/modules/model.h"
#include "sconce/modules/monitor.h"
#include "sconce/trainer/callback.h"
#include "sconce/trainer/device/devices.h"
#include "sconce/trainer/device/threads.h"
#include "sconce/trainer/distributed/strategy.h"
#include "sconce/trainer/evaluate/evaluation.h"
#include "sconce/trainer/loop/handle.h"
#include "sconce/trainer/loop/recorder.h"
#include "sconce/trainer/loop/saver.h"
#include "sconce/trainer/options/plan.h"
#include "sconce/trainer/profiling/profiler.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/run_summary.h"
#include "sconce/trainer/setup/set_up.h"
#include "sconce/trainer/sized_batch.h"
#include "sconce/trainer/state/components.h"
#include "sconce/trainer/state/loop_state.h"

namespace sconce::internal {

// Keeps the order of a run's events, which is the same on every rank. Errors
// are thrown. Trainer and Session both drive it so:
//
//   loop.Begin();
//   while (loop.BeginStep()) {
//     loop.LearnFromData();
//     loop.EndStep();
//   }
//   return loop.Finish();
class FitLoop {
 public:
  // `prepared` must not have finished, and must outlive the loop.
  explicit FitLoop(PreparedRun& prepared);

  void Begin();
  // Returns false once the run is over, or a signal has stopped it.
  bool BeginStep();

  // These three belong within a step.
  void LearnFromData();
  Loss Learn(std::span<const SizedBatch> batches);
  // Makes `metrics` the step's validation, or adds them to it.
  void Report(const Metrics& metrics);

  void EndStep();
  RunSummary Finish();

  RunHandle& handle() { return handle_; }
  Recorder& recorder() { return recorder_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Step {
    explicit Step(const PlannedStep& step) : planned(step) {}

    // Whether or not it is the last.
    bool validates() const { return planned.validates || !reported.empty(); }

    PlannedStep planned;
    LogRecord record;
    const LogCapture capture{planned.logs ? &record : nullptr};
    std::vector<TapHandle> taps;
    Metrics reported;
    Metrics logged;
    bool evaluation_announced = false;
    bool epoch_end_announced = false;
  };

  bool over() const { return handle_.ending(); }
  void Notify(void (Callback::*event)(RunHandle&));
  void FollowData();
  bool HasSurgeryDue() const;
  void PrepareModelAndData();
  void Conclude(Step& step);
  void ValidateOnce(Step& step);
  Metrics Validate(Step& step, const Phase& phase);
  // Saves the steps that are done, if it can, and throws `error`.
  [[noreturn]] void SaveAndFail(const absl::Status& error);
  absl::Status Log(Step& step);
  void CheckMaxTime();
  void ReadInterrupts();
  void AgreeOnEnding();
  bool AgreeOnSaving(bool due);
  void SaveIfDue(bool log_failed, const Metrics& logged);
  void CountTime(bool is_training = true);
  void CheckLoss();
  void CheckWeights() const;

  PreparedRun& prepared_;
  const Components& run_;
  LoopState& state_;
  Strategy& strategy_;
  const std::optional<double> max_seconds_;
  const ScopedThreads threads_;
  const ScopedSwitches switches_;
  Recorder recorder_;
  Saver saver_;
  Handle handle_;
  // It is null unless the config asks for one.
  std::unique_ptr<Profiler> profiler_;
  // Whether code on some rank could ask to stop.
  bool may_request_ = false;
  // It is null between steps.
  std::unique_ptr<Step> step_;
  int signal_ = 0;
  // Up to here, the time is in the run's counts.
  Clock::time_point counted_until_;
};

// Says that the run had finished before, and returns its summary.
RunSummary ReportFinished(PreparedRun& prepared, const RunSummary& summary);

// Records the error that ends a run, and returns it or what caused it on
// another rank. `loop` may be null.
absl::Status FailRun(PreparedRun& prepared, std::unique_ptr<FitLoop> loop,
                     const absl::Status& error);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOOP_FIT_LOOP_H_
