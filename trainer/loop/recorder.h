#ifndef SCONCE_TRAINER_LOOP_RECORDER_H_
#define SCONCE_TRAINER_LOOP_RECORDER_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/modules/logger.h"
#include "sconce/trainer/data/dataset.h"
#include "sconce/trainer/logging/progress_bar.h"
#include "sconce/trainer/logging/run_log.h"
#include "sconce/trainer/logging/speed.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/report/run_report.h"
#include "sconce/trainer/report/worst_samples.h"
#include "sconce/trainer/run_summary.h"
#include "sconce/trainer/setup/set_up.h"
#include "sconce/trainer/state/loop_state.h"

namespace sconce::internal {

// Owns all that shows how a run goes: its loggers, its report and its bar.
class Recorder {
 public:
  // It throws StatusError if it cannot open their files.
  explicit Recorder(PreparedRun& prepared);

  SpeedMeter& speed() { return speed_; }

  // The run's training time must be up to date, since it gives the speed.
  absl::Status Write(const Metrics& logged, const LogRecord& record,
                     bool is_last);

  // Call it after each step. `logged` is what the step logged, if anything.
  void Show(const Metrics& logged);

  // Takes an evaluation's results that are not numbers. `split` is "val" or
  // "test".
  void NoteTensors(const std::string& split, const TensorDict& tensors);

  // Shows them in the report. `dataset` is the split that they are of.
  void NoteWorst(const std::string& split, const WorstSamples& worst,
                 const Dataset& dataset);

  // Any thread may call it.
  absl::Status Sync() {
    return log_ == nullptr ? absl::OkStatus() : log_->Sync();
  }

  void Finish(const RunSummary& summary);
  void Fail(std::string_view error);

 private:
  const LoopState& state_;
  SpeedMeter speed_;
  std::unique_ptr<RunLog> log_;
  std::optional<RunReport> report_;
  std::optional<ProgressBar> bar_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOOP_RECORDER_H_
