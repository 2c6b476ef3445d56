#ifndef SCONCE_TRAINER_LOGGING_CONSOLE_H_
#define SCONCE_TRAINER_LOGGING_CONSOLE_H_

#include <filesystem>
#include <memory>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "sconce/trainer/progress.h"

namespace sconce::internal {

// What a run tells its user. Each line also goes to the run's log file, with
// all that the process logs through glog meanwhile. Control characters are
// escaped in both.
class Console {
 public:
  // `out` may be null. If it is std::cout, warnings go to std::cerr.
  explicit Console(std::ostream* out);
  ~Console();

  // Appends to `path` from now on, starting with the lines so far. The file is
  // for people, so a failure to write it does not end a run.
  void OpenLog(const std::filesystem::path& path);

  void Say(std::string_view line);
  void Warn(std::string_view line);
  // For an error that the caller will show.
  void LogError(std::string_view line);

  // Returns the first 100 distinct warnings so far, glog's included.
  std::vector<std::string> warnings() const;

  // The width of the terminal that `out` is, or 0.
  int terminal_width() const;

  // Shows a line on a terminal until the next one takes its place.
  void ShowTransient(std::string_view line);
  void ClearTransient();

 private:
  class LogFile;

  std::ostream* out_;
  bool showing_transient_ = false;
  std::unique_ptr<LogFile> log_;
};

// Such as "val/accuracy 0.9750  val/loss 0.0913".
std::string FormatMetrics(const Metrics& metrics);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_CONSOLE_H_
