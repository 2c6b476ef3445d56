#include "sconce/trainer/logging/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <iostream>
#include <mutex>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "sconce/base/file_system.h"
#include "sconce/base/logging.h"
#include "sconce/base/standard_streams.h"
#include "sconce/base/terminal_text.h"

namespace sconce::internal {

class Console::LogFile : public google::LogSink {
 public:
  LogFile() { google::AddLogSink(this); }
  ~LogFile() override { google::RemoveLogSink(this); }

  void Open(const std::filesystem::path& path) {
    const std::scoped_lock lock(mutex_);
    file_ = LocalFileSystem().OpenForAppending(path).value_or(nullptr);
    Write(std::exchange(early_lines_, ""));
  }

  void send(google::LogSeverity severity, const char* /*full_filename*/,
            const char* file, int line, const google::LogMessageTime& time,
            const char* message, std::size_t length) override {
    const std::string text = EscapeForTerminal(ToString(
                                 severity, file, line, time, message, length)) +
                             "\n";
    const std::scoped_lock lock(mutex_);
    if (severity == google::GLOG_WARNING) Remember({message, length});
    Write(text);
  }

  std::vector<std::string> warnings() {
    const std::scoped_lock lock(mutex_);
    return warnings_;
  }

 private:
  void Write(std::string_view text) {
    if (file_ != nullptr) {
      file_->Append(text).IgnoreError();
    } else {
      early_lines_ += text;
    }
  }

  void Remember(std::string_view warning) {
    constexpr std::size_t kMost = 100;
    if (warnings_.size() < kMost && std::ranges::count(warnings_, warning) == 0)
      warnings_.emplace_back(warning);
  }

  std::mutex mutex_;
  std::vector<std::string> warnings_;
  std::unique_ptr<WritableFile> file_;
  std::string early_lines_;
};

Console::Console(std::ostream* out)
    : out_(out), log_(std::make_unique<LogFile>()) {
  ReserveStandardDescriptors();
}

Console::~Console() { ClearTransient(); }

void Console::OpenLog(const std::filesystem::path& path) { log_->Open(path); }

void Console::Say(std::string_view line) {
  LOG_TO_SINK_BUT_NOT_TO_LOGFILE(log_.get(), INFO) << line;
  ClearTransient();
  if (out_ != nullptr) *out_ << EscapeForTerminal(line) << '\n' << std::flush;
}

void Console::Warn(std::string_view line) {
  LOG_TO_SINK_BUT_NOT_TO_LOGFILE(log_.get(), WARNING) << line;
  ClearTransient();
  if (out_ == nullptr) return;
  (out_ == &std::cout ? std::cerr : *out_)
      << "warning: " << EscapeForTerminal(line) << '\n';
}

void Console::LogError(std::string_view line) {
  LOG_TO_SINK_BUT_NOT_TO_LOGFILE(log_.get(), ERROR) << line;
  ClearTransient();
}

std::vector<std::string> Console::warnings() const { return log_->warnings(); }

int Console::terminal_width() const {
  constexpr int kUsualWidth = 80;
  winsize size = {};
  if (out_ != &std::cout || ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) {
    return 0;
  }
  return size.ws_col > 0 ? size.ws_col : kUsualWidth;
}

void Console::ShowTransient(std::string_view line) {
  if (out_ == nullptr) return;
  *out_ << '\r' << EscapeForTerminal(line) << "\x1b[K" << std::flush;
  showing_transient_ = true;
}

void Console::ClearTransient() {
  if (std::exchange(showing_transient_, false)) {
    *out_ << "\r\x1b[K" << std::flush;
  }
}

std::string FormatMetrics(const Metrics& metrics) {
  return absl::StrJoin(metrics, "  ", [](std::string* out, const auto& metric) {
    const auto& [name, value] = metric;
    const double size = std::abs(value);
    if (size == 0 || (size >= 1e-3 && size < 1e6)) {
      absl::StrAppendFormat(out, "%s %.4f", name, value);
    } else {
      absl::StrAppendFormat(out, "%s %.2e", name, value);
    }
  });
}

}  // namespace sconce::internal
