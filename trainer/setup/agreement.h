// What a run's ranks must have in common. In one process these do nothing.
// Errors are thrown.

#ifndef SCONCE_TRAINER_SETUP_AGREEMENT_H_
#define SCONCE_TRAINER_SETUP_AGREEMENT_H_

#include <filesystem>
#include <memory>

#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/load/build.h"
#include "sconce/trainer/run/find_start.h"
#include "sconce/trainer/state/save_and_resume.h"

namespace sconce::internal {

// Null for a process that is alone, which the config must then allow.
std::shared_ptr<Ranks> JoinRanks(const TrainerConfig& config);

// Then fills in the config's numbers of devices and nodes.
void CheckRanksHaveOneConfig(RunState& run);

void CheckRanksHaveOneData(const RunState& run);

// Whoever gave each process a folder may have wanted a run in each.
void WarnOfOtherFolders(const RunState& run,
                        const std::filesystem::path& run_dir, Console& console);

// These give every rank rank 0's.
void ShareStart(RunState& run, Start& start, std::filesystem::path& run_dir);
void ShareTunedValues(RunState& run);
void ShareDataHistory(const RunState& run, DataHistory& history);

// Each becomes its mean over the ranks that have it.
void AverageOverRanks(const RunState& run, Metrics& metrics);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_SETUP_AGREEMENT_H_
