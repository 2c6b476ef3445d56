// How long the schedules of a run are. Errors are thrown.

#ifndef SCONCE_TRAINER_STATE_SCHEDULE_LENGTHS_H_
#define SCONCE_TRAINER_STATE_SCHEDULE_LENGTHS_H_

#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/state/save_and_resume.h"

namespace sconce::internal {

// Gives each schedule in the run's config that needs a length, and has none,
// the run's. `former` is the config of the checkpoint that the run goes on from
// at `start`, or null. A resumed run keeps the lengths that it had, unless it
// will outlast them or reloads its data. It refuses raised limits that would
// train on at almost no learning rate.
void ResolveScheduleLengths(const ExperimentConfig* former, bool is_branch,
                            const Progress& start, RunState& run);

// Refuses raised limits under a schedule that has decayed to nothing. The run's
// state must have been restored.
void CheckRateIsLeft(const ExperimentConfig& former, RunState& run);

// Works those lengths out again, once the run has reloaded its data.
void FitScheduleLengths(RunState& run);

// `resolved`, without the lengths that `given` left to the run.
ExperimentConfig WithLengthsAsGiven(ExperimentConfig resolved,
                                    const ExperimentConfig& given);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_STATE_SCHEDULE_LENGTHS_H_
