#ifndef SCONCE_TRAINER_STATE_TRAINING_DATA_H_
#define SCONCE_TRAINER_STATE_TRAINING_DATA_H_

#include "sconce/trainer/state/save_and_resume.h"

namespace sconce::internal {

// Makes the run's feed and plan, for its data and config. Errors are thrown.
void PlanRun(RunState& run);

// Before the first step of every nth epoch, builds the data again, with the
// preprocessing and the splits that it had, and returns true. Errors are
// thrown.
bool ReloadDataIfDue(RunState& run);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_STATE_TRAINING_DATA_H_
