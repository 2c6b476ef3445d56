#ifndef SCONCE_TRAINER_DISTRIBUTED_LAUNCH_SUPERVISOR_H_
#define SCONCE_TRAINER_DISTRIBUTED_LAUNCH_SUPERVISOR_H_

#include <sched.h>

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
// have `timeout`. `processors` is empty, or has those to which each is bound.
absl::StatusOr<int> Supervise(const std::vector<std::string>& arguments,
                              const std::vector<Variables>& ranks,
                              const std::vector<cpu_set_t>& processors,
                              std::chrono::milliseconds timeout,
                              Interrupts* interrupts);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_LAUNCH_SUPERVISOR_H_
