#ifndef SCONCE_TRAINER_LOOP_RECORDER_H_
#define SCONCE_TRAINER_LOOP_RECORDER_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "sconce/base/file_system.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/logging/progress_bar.h"
#include "sconce/trainer/logging/run_log.h"
#include "sconce/trainer/report/run_report.h"
#include "sconce/trainer/report/worst_samples.h"
#include "sconce/trainer/run_summary.h"
#include "sconce/trainer/state/save_and_resume.h"

namespace sconce::internal {

// Everything that shows how a run goes: its loggers, its report and its bar.
class Recorder {
 public:
  // With an empty `run_dir` it writes no file. Throws StatusError.
  Recorder(const RunState& run, FileSystem& files,
           const std::filesystem::path& run_dir, Console& console);

  absl::Status Write(const Metrics& line, const LogRecord& record);

  // Call it after each step. `line` is what the step logged, if anything.
  void Show(const Metrics& line);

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
  const RunState& run_;
  std::unique_ptr<RunLog> log_;
  std::optional<RunReport> report_;
  std::optional<ProgressBar> bar_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOOP_RECORDER_H_
