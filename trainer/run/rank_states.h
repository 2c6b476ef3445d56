// What each rank has of its own: its random numbers, and the state that its
// model, its data, its callbacks and its user declare. In one process these do
// nothing.

#ifndef SCONCE_TRAINER_RUN_RANK_STATES_H_
#define SCONCE_TRAINER_RUN_RANK_STATES_H_

#include <optional>

#include "sconce/trainer/run/find_start.h"
#include "sconce/trainer/state/save_and_resume.h"

namespace sconce::internal {

// Brings them to rank 0, for the checkpoints of this step.
void GatherRankStates(RunState& run);

// Puts this rank's in the place of rank 0's. False if there is none, as with
// another number of ranks.
bool TakeUpRankState(const RunState& run, std::optional<ResumePoint>& resume);

// Gives a rank but 0 random numbers of its own.
void SeedRank(const RunState& run);

// A GPU that takes over from the CPU would otherwise draw what every other rank
// does, and what it drew at step 0.
void SeedNewDevice(const RunState& run, const Checkpoint& checkpoint);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_RUN_RANK_STATES_H_
