#include <glog/logging.h>

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/match.h"
#include "sconce/tools/train_cli/run.h"
#include "sconce/trainer/interrupts.h"
#include "sconce/trainer/process_tuning.h"

namespace {

// `bazel run` starts a program in its runfiles, not where the user typed.
void ReturnToUsersFolder() {
  const char* const folder = std::getenv("BUILD_WORKING_DIRECTORY");
  std::error_code ignored;
  if (folder != nullptr &&
      absl::StrContains(std::filesystem::current_path(ignored).string(),
                        ".runfiles")) {
    std::filesystem::current_path(folder, ignored);
  }
}

}  // namespace

int main(int argc, char** argv) {
  sconce::TuneProcessForTraining();
  // The run copies the log to its own folder, so glog needs no files.
  FLAGS_logtostderr = true;
  google::InitGoogleLogging(argv[0]);
  ReturnToUsersFolder();
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  return sconce::train_cli::Run(
      arguments,
      {.out = std::cout, .errors = std::cerr, .listen = sconce::HandleSignals});
}
