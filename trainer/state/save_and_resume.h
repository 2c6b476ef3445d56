// Moves all that a run is between two steps to and from a checkpoint. Errors
// are thrown as StatusError.

#ifndef SCONCE_TRAINER_STATE_SAVE_AND_RESUME_H_
#define SCONCE_TRAINER_STATE_SAVE_AND_RESUME_H_

#include "sconce/checkpoint/checkpoint.h"
#include "sconce/trainer/run/find_start.h"
#include "sconce/trainer/state/components.h"
#include "sconce/trainer/state/loop_state.h"

namespace sconce::internal {

// The checkpoint shares the run's tensors.
Checkpoint CaptureRun(const Components& run, LoopState& state,
                      bool weights_only);

// Restores all but the model, which RestoreModel makes. On a branch, a schedule
// and callbacks whose state no longer fits start afresh.
void ResumeRun(const ResumePoint& resume, const Components& run,
               LoopState& state);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_STATE_SAVE_AND_RESUME_H_
