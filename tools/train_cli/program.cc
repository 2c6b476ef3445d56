#include "sconce/tools/train_cli/program.h"

#include <glog/logging.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/match.h"
#include "sconce/base/standard_streams.h"
#include "sconce/base/terminal_text.h"
#include "sconce/tools/train_cli/run.h"
#include "sconce/tools/version/version.h"
#include "sconce/trainer/distributed/distributed.h"
#include "sconce/trainer/interrupts.h"
#include "sconce/trainer/process_tuning.h"

namespace sconce::train_cli {
namespace {

// Shows glog's messages as plain lines. The run copies them to its own log,
// with their times and places.
class PlainLines : public google::LogSink {
 public:
  void send(google::LogSeverity severity, const char* /*full_filename*/,
            const char* /*file*/, int /*line*/,
            const google::LogMessageTime& /*time*/, const char* message,
            std::size_t length) override {
    const int rank = ThisRank().rank;
    if (rank > 0 && severity == google::GLOG_INFO) return;
    // On a terminal, it first wipes the progress bar.
    std::cerr << (isatty(STDERR_FILENO) != 0 ? "\r\x1b[K" : "")
              << (rank > 0 ? "rank " + std::to_string(rank) + ": " : "")
              << (severity == google::GLOG_WARNING ? "warning: " : "")
              << (severity > google::GLOG_WARNING ? "error: " : "")
              << internal::EscapeForTerminal({message, length}) << '\n';
  }
};

void SetUpLogging(const char* program) {
  FLAGS_stderrthreshold = google::GLOG_FATAL;
  google::InitGoogleLogging(program);
  for (const auto severity : {google::GLOG_INFO, google::GLOG_WARNING,
                              google::GLOG_ERROR, google::GLOG_FATAL}) {
    google::SetLogDestination(severity, "");
  }
  static auto* const kSink = new PlainLines();
  google::AddLogSink(kSink);
}

}  // namespace

void ReturnToUsersFolder() {
  const char* const folder = std::getenv("BUILD_WORKING_DIRECTORY");
  std::error_code ignored;
  if (folder != nullptr &&
      absl::StrContains(std::filesystem::current_path(ignored).string(),
                        ".runfiles")) {
    std::filesystem::current_path(folder, ignored);
  }
}

int RunProgram(int argc, char** argv, const Defaults& defaults) {
  internal::ReserveStandardDescriptors();
  TuneProcessForTraining();
  SetUpLogging(argv[0]);
  ReturnToUsersFolder();
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (internal::PrintVersionIfAsked(arguments, std::cout))
    return internal::FailIfOutputWasLost(0, std::cout, std::cerr);
  const int status = Run(arguments, {.out = std::cout,
                                     .errors = std::cerr,
                                     .listen = HandleSignals,
                                     .defaults = defaults});
  if (status != 0 && ThisRank().size > 1) {
    // Threads that still wait for a lost rank must not meet static destructors.
    std::cout.flush();
    std::_Exit(status);
  }
  return status;
}

}  // namespace sconce::train_cli
