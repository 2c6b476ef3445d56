#ifndef SCONCE_TRAINER_FIT_LOOP_H_
#define SCONCE_TRAINER_FIT_LOOP_H_

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

#include "sconce/modules/logger.h"
#include "sconce/trainer/callback.h"
#include "sconce/trainer/data/batches.h"
#include "sconce/trainer/interrupts.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/logging/metrics_log.h"
#include "sconce/trainer/logging/progress_bar.h"
#include "sconce/trainer/plan.h"
#include "sconce/trainer/run/saver.h"
#include "sconce/trainer/run/state.h"

namespace sconce::internal {

// The order of a run's events.
class FitLoop : private RunHandle {
 public:
  // `interrupts` may be null.
  FitLoop(RunState& run, MetricsLog& log, Saver& saver, Console& console,
          Interrupts* interrupts);

  // Trains until the run is over, and returns 0, or until a signal stops it,
  // and returns that. Errors are thrown.
  int Run();

 private:
  using Clock = std::chrono::steady_clock;

  const Progress& progress() const override { return run_.progress; }
  Model& model() override { return *run_.model; }
  Monitor& monitor() override { return run_.learner->monitor(); }
  void RequestStop() override { run_.stop_requested = true; }
  void RequestCheckpoint(const std::string& name,
                         const std::filesystem::path& folder) override;

  bool over() const;
  Progress AfterNextStep() const;
  void Notify(void (Callback::*event)(RunHandle&));
  // `record` is null if the step is not logged.
  void TakeStep(LogRecord* record);
  void ValidateOnce(LogRecord& record, Metrics& line);
  absl::Status WriteLine(const LogRecord& record, Metrics& line);
  int ReadInterrupts();
  void SaveIfDue(bool stopping, const Metrics& line);
  void CountTime();
  void CheckLoss();
  void CheckWeights() const;

  RunState& run_;
  MetricsLog& log_;
  Saver& saver_;
  Interrupts* interrupts_;
  Plan plan_;
  TrainingBatches batches_;
  std::optional<ProgressBar> bar_;
  // Up to here, the time is in `run_.train_seconds`.
  Clock::time_point counted_until_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_FIT_LOOP_H_
