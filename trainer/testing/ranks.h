// Runs ranks in forked processes. The test's own process must not train, since
// a fork has none of its threads.

#ifndef SCONCE_TRAINER_TESTING_RANKS_H_
#define SCONCE_TRAINER_TESTING_RANKS_H_

#include <filesystem>
#include <functional>
#include <vector>

#include "sconce/trainer/testing/components.h"  // IWYU pragma: export

namespace sconce {

// Calls `work` once in each of `size` processes, under torchrun's variables. A
// process that was killed gives DataLoss. One that has stopped is killed once
// the others have ended.
std::vector<absl::Status> OnRanks(
    int size, const std::function<absl::Status(int rank)>& work);

// Fits there, and expects every rank to succeed. `adjust` may be empty. What
// they print goes to RUN_DIR.out.
void FitOnRanks(int size, const ExperimentConfig& config,
                const std::filesystem::path& run_dir,
                const std::function<void(int rank, RunOptions&)>& adjust = {});

// A branching model on 53 digits, with SGD, for 50 steps.
ExperimentConfig BranchingExperiment(const std::vector<std::string>& overrides);

}  // namespace sconce

#endif  // SCONCE_TRAINER_TESTING_RANKS_H_
