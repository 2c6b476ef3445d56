#ifndef SCONCE_TOOLS_TRAIN_CLI_OUTCOME_H_
#define SCONCE_TOOLS_TRAIN_CLI_OUTCOME_H_

#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "sconce/trainer/interrupts.h"

namespace sconce {
class Callback;
}  // namespace sconce

namespace sconce::train_cli {

// These are the program's exit statuses.
inline constexpr int kDone = 0;
inline constexpr int kFailed = 1;
inline constexpr int kBadInput = 2;
inline constexpr int kFirstSignalStatus = 128;

// A program other than `train` brings these.
struct Defaults {
  // It is the config to use without --config. Empty stands for the digits'.
  std::string config;
  std::vector<std::shared_ptr<Callback>> callbacks;
};

// A command prints to these streams, and gets its signals here.
struct Surroundings {
  std::ostream& out;
  std::ostream& errors;
  // Gives a fit its interrupts, and may be null. Other commands never call it,
  // so signals end them as usual.
  Interrupts& (*listen)() = nullptr;
  Defaults defaults = {};

  Interrupts* interrupts() const { return listen ? &listen() : nullptr; }

  // Prints `error`, and returns `exit_status`.
  int Fail(const absl::Status& error, int exit_status) const {
    errors << "error: " << error.message() << '\n';
    return exit_status;
  }
};

}  // namespace sconce::train_cli

#endif  // SCONCE_TOOLS_TRAIN_CLI_OUTCOME_H_
