#ifndef SCONCE_TRAINER_LOGGING_METRICS_LOG_H_
#define SCONCE_TRAINER_LOGGING_METRICS_LOG_H_

#include <cstdint>
#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/modules/logger.h"
#include "sconce/trainer/logging/buffered_log.h"
#include "sconce/trainer/progress.h"

namespace sconce::internal {

// A run's metrics.jsonl, and its logged/ for all that is not a number.
class MetricsLog {
 public:
  // Drops whatever was logged after `step`, and a torn last line, so that the
  // steps that a resumed run takes again appear once. Without `with_lines` it
  // writes only logged/.
  static absl::StatusOr<MetricsLog> Open(FileSystem& files,
                                         const std::filesystem::path& run_dir,
                                         std::int64_t step,
                                         bool with_lines = true);

  // Writes one line. The scalars of `record` must already be in `metrics`.
  absl::Status Write(const Progress& progress, const Metrics& metrics,
                     const LogRecord& record);

  // Makes all that was written survive a power cut. Any thread may call it.
  absl::Status Sync() {
    return lines_ != nullptr ? lines_->Sync() : absl::OkStatus();
  }

 private:
  MetricsLog(FileSystem& files, std::filesystem::path run_dir,
             std::unique_ptr<WritableFile> lines);

  absl::Status WriteTensors(std::int64_t step, const LogRecord& record);

  FileSystem* files_;
  std::filesystem::path run_dir_;
  std::unique_ptr<WritableFile> lines_;
};

// Opens speed.jsonl, and trims it as MetricsLog does its lines.
absl::StatusOr<std::unique_ptr<BufferedLog>> OpenSpeedLog(
    FileSystem& files, const std::filesystem::path& path, std::int64_t step);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_METRICS_LOG_H_
