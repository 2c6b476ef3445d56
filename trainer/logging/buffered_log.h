#ifndef SCONCE_TRAINER_LOGGING_BUFFERED_LOG_H_
#define SCONCE_TRAINER_LOGGING_BUFFERED_LOG_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "sconce/base/file_system.h"
#include "sconce/modules/logger.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/run_summary.h"

namespace sconce::internal {

// A logger whose `Add` methods wait for no file or server. Its methods may
// throw, and it is not used again after a failure.
class BufferedLog {
 public:
  virtual ~BufferedLog() = default;

  virtual void Add(const Progress& progress, const Metrics& metrics,
                   const LogRecord& record) = 0;
  virtual void AddSpeed(std::int64_t /*step*/, const Metrics& /*speed*/) {}
  virtual void AddEnd(const RunSummary& /*summary*/) {}

  virtual absl::Status Flush() {
    if (buffer_.empty()) return absl::OkStatus();
    absl::Status appended = file_->Append(buffer_);
    buffer_.clear();
    return appended;
  }

  std::size_t buffered_bytes() const { return buffer_.size(); }

  // To sync what was flushed, while more is added. It may be null.
  std::shared_ptr<WritableFile> file() const { return file_; }

 protected:
  // Each line has these, and a metric of the same name does not replace them.
  static bool IsPosition(std::string_view name) {
    return name == "step" || name == "epoch";
  }

  std::string buffer_;
  std::shared_ptr<WritableFile> file_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_BUFFERED_LOG_H_
