// These functions start a fit on several ranks, and report its errors.

#ifndef SCONCE_TOOLS_TRAIN_CLI_RANKS_H_
#define SCONCE_TOOLS_TRAIN_CLI_RANKS_H_

#include <filesystem>

#include "sconce/tools/train_cli/outcome.h"
#include "sconce/trainer/experiment.pb.h"

namespace sconce::train_cli {

// Starts this machine's ranks, and returns their exit status.
int FitOnRanks(const ExperimentConfig& config,
               const std::filesystem::path& run_dir,
               const Surroundings& surroundings);

// Acts as Surroundings::Fail, but is silent about what another rank on this
// machine reports.
int FailAsRank(const Surroundings& surroundings, const absl::Status& error,
               int exit_status);

}  // namespace sconce::train_cli

#endif  // SCONCE_TOOLS_TRAIN_CLI_RANKS_H_
