// How long the schedules of a run are. Errors are thrown.

#ifndef SCONCE_TRAINER_SCHEDULE_LENGTHS_H_
#define SCONCE_TRAINER_SCHEDULE_LENGTHS_H_

#include <cstdint>
#include <optional>

#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/plan.h"

namespace sconce::internal {

// Gives each schedule that needs a length, and has none, the run's. `former` is
// the config of the checkpoint that the run goes on from, or null. A resumed
// run keeps the lengths that it had, unless its limits are raised beyond them.
// It refuses raised limits that would train on at almost no learning rate.
void ResolveScheduleLengths(const ExperimentConfig* former, bool is_branch,
                            EpochSize epoch, ExperimentConfig& config);

// `resolved`, without the lengths that `given` left to the run.
ExperimentConfig WithLengthsAsGiven(ExperimentConfig resolved,
                                    const ExperimentConfig& given);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_SCHEDULE_LENGTHS_H_
