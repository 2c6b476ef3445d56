#ifndef SCONCE_TRAINER_SETUP_RELOAD_H_
#define SCONCE_TRAINER_SETUP_RELOAD_H_

#include "sconce/trainer/setup/state.h"

namespace sconce::internal {

// Makes the run's feed and plan, for its data and config. Errors are thrown.
void PlanRun(RunState& run);

// Before the first step of every nth epoch, builds the data again, with the
// preprocessing and the splits that it had, and returns true. Errors are
// thrown.
bool ReloadDataIfDue(RunState& run);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_SETUP_RELOAD_H_
