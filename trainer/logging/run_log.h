#ifndef SCONCE_TRAINER_LOGGING_RUN_LOG_H_
#define SCONCE_TRAINER_LOGGING_RUN_LOG_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/modules/logger.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/logging/buffered_log.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/logging/metrics_log.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/run_summary.h"

namespace sconce::internal {

// logged/ is written with any of them. With none, no file is touched.
struct LoggerChoice {
  bool jsonl = false;
  bool tensorboard = false;
  bool csv = false;
  bool mlflow = false;
};

using LogOpener = std::unique_ptr<BufferedLog> (*)(
    FileSystem& files, const std::filesystem::path& run_dir,
    const ExperimentConfig& config, std::int64_t step);

// Linking :mlflow sets it, so that other programs need no libcurl.
LogOpener& MlflowOpener();

// All of a run's loggers. All but metrics.jsonl and logged/ are buffered for a
// few seconds; one of those that fails is warned of once, and dropped.
class RunLog {
 public:
  // Drops whatever was logged after `step`, and mends torn ends, so that the
  // steps that a resumed run takes again appear once. `files` and `console`
  // must outlive the log.
  static absl::StatusOr<std::unique_ptr<RunLog>> Open(
      FileSystem& files, const std::filesystem::path& run_dir,
      LoggerChoice choice, const ExperimentConfig& config, std::int64_t step,
      Console& console);

  // Flushes.
  ~RunLog();

  // Writes one line. The scalars of `record` must already be in `metrics`.
  // Fails from the first failure of metrics.jsonl or logged/ on, also one that
  // `Sync` met.
  absl::Status Write(const Progress& progress, const Metrics& metrics,
                     const LogRecord& record);

  // Call it before the step's line. Timings stay out of metrics.jsonl and
  // metrics.csv, which a repeated or resumed run reproduces byte for byte.
  void WriteSpeed(std::int64_t step, const Metrics& speed);

  // Makes all that was written survive a power cut. Any thread may call it. It
  // warns of a failure and returns OK, so that no checkpoint is held back.
  absl::Status Sync();

  // Gives TensorBoard and MLflow the test metrics and the run's end, and
  // flushes.
  void Finish(const RunSummary& summary);

 private:
  using Clock = std::chrono::steady_clock;

  struct Extra {
    std::string name;
    std::unique_ptr<BufferedLog> log;  // Null once it has failed.
  };

  explicit RunLog(Console& console) : console_(console) {}

  void OpenExtra(
      std::string name,
      absl::FunctionRef<absl::StatusOr<std::unique_ptr<BufferedLog>>()> open);

  // These need `mutex_`.
  void ForEachExtra(absl::FunctionRef<void(BufferedLog&)> action);
  void Flush();
  void Drop(Extra& extra, const absl::Status& cause);
  void ShowWarnings();

  Console& console_;
  // Only this thread may use the console, so other threads' warnings wait.
  std::thread::id console_thread_ = std::this_thread::get_id();
  std::optional<MetricsLog> lines_;

  // Guards all below. It is not held while waiting for a file to sync.
  std::mutex mutex_;
  std::vector<Extra> extras_;
  absl::Status lines_status_;
  std::vector<std::string> warnings_;
  Clock::time_point next_flush_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_RUN_LOG_H_
