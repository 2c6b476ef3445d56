#ifndef SCONCE_TRAINER_DISTRIBUTED_SUPERVISOR_H_
#define SCONCE_TRAINER_DISTRIBUTED_SUPERVISOR_H_

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/interrupts.h"

namespace sconce::internal {

// Of the environment. A rank's has its RANK.
using Variables = std::map<std::string, std::string>;

// Runs this program once for each of `ranks`, as LaunchRanks describes. The
// kernel kills them if this thread ends. After one has ended well, the rest
// have `timeout`.
absl::StatusOr<int> Supervise(const std::vector<std::string>& arguments,
                              const std::vector<Variables>& ranks,
                              std::chrono::milliseconds timeout,
                              Interrupts* interrupts);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_SUPERVISOR_H_
