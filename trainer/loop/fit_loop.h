#ifndef SCONCE_TRAINER_LOOP_FIT_LOOP_H_
#define SCONCE_TRAINER_LOOP_FIT_LOOP_H_

#include <chrono>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "sconce/modules/logger.h"
#include "sconce/trainer/callback.h"
#include "sconce/trainer/evaluate/evaluation.h"
#include "sconce/trainer/interrupts.h"
#include "sconce/trainer/loop/handle.h"
#include "sconce/trainer/loop/recorder.h"
#include "sconce/trainer/loop/saver.h"
#include "sconce/trainer/profiling/profiler.h"
#include "sconce/trainer/state/save_and_resume.h"

namespace sconce::internal {

// The order of a run's events. Errors are thrown. The whole loop is:
//
//   while (loop.BeginStep()) {
//     loop.LearnFromData();
//     loop.EndStep();
//   }
//   loop.Finish();
class FitLoop {
 public:
  // `interrupts` and `profiler` may be null. `run_dir` is empty if this process
  // writes no folder.
  FitLoop(RunState& run, Recorder& recorder, Saver& saver, FileSystem& files,
          std::filesystem::path run_dir, Interrupts* interrupts,
          Profiler* profiler);

  // False once the run is over, or a signal has stopped it.
  bool BeginStep();

  // Within a step.
  void LearnFromData();
  Loss Learn(std::span<const SizedBatch> window);
  // Makes `metrics` the step's validation, or adds them to it.
  void Report(const Metrics& metrics);

  void EndStep();

  // Returns the signal that stopped the run, or 0.
  int Finish();

  RunHandle& handle() { return handle_; }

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
    Metrics line;
    bool evaluation_announced = false;
    bool epoch_end_announced = false;
  };

  bool over() const { return handle_.ending(); }
  void Notify(void (Callback::*event)(RunHandle&));
  void FollowData();
  void PrepareModelAndData();
  void Conclude(Step& step);
  void ValidateOnce(Step& step);
  Metrics Validate(Step& step, const Phase& phase);
  // Saves the steps that are done, if it can, and throws `error`.
  [[noreturn]] void SaveAndFail(const absl::Status& error);
  absl::Status WriteLine(Step& step);
  void ReadInterrupts();
  void AgreeOnEnding();
  bool AgreeOnSaving(bool due);
  void SaveIfDue(bool log_failed, const Metrics& line);
  void CountTime(bool is_training = true);
  void CheckLoss();
  void CheckWeights() const;

  RunState& run_;
  Recorder& recorder_;
  Saver& saver_;
  FileSystem& files_;
  std::filesystem::path run_dir_;
  Interrupts* interrupts_;
  Profiler* profiler_;
  Handle handle_;
  std::vector<Callback*> callbacks_;
  // Whether code on some rank could ask to stop.
  bool may_request_ = false;
  std::optional<double> max_seconds_;
  // Null between steps.
  std::unique_ptr<Step> step_;
  int signal_ = 0;
  // Up to here, the time is in the run's counts.
  Clock::time_point counted_until_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOOP_FIT_LOOP_H_
