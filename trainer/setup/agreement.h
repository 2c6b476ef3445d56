// Gives every rank the same config and the same start. Errors are thrown.

#ifndef SCONCE_TRAINER_SETUP_AGREEMENT_H_
#define SCONCE_TRAINER_SETUP_AGREEMENT_H_

#include <filesystem>

#include "sconce/trainer/distributed/strategy.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/run/find_start.h"

namespace sconce::internal {

// Throws unless the ranks were given one config. Returns it with their number.
ExperimentConfig AgreeOnConfig(const ExperimentConfig& config,
                               Strategy& strategy);

// Whoever gave each process a folder may have wanted a run in each.
void WarnOfOtherFolders(const std::filesystem::path& run_dir,
                        Strategy& strategy, Console& console);

// Returns `config` with the values that rank 0's has found or kept.
ExperimentConfig WithValuesOfRankZero(const ExperimentConfig& config,
                                      Strategy& strategy);

// Gives the other ranks the start that rank 0 has found.
void BroadcastStart(Start& start, Strategy& strategy);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_SETUP_AGREEMENT_H_
