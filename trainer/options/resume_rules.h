// Which changes of its config a run can go on with.

#ifndef SCONCE_TRAINER_OPTIONS_RESUME_RULES_H_
#define SCONCE_TRAINER_OPTIONS_RESUME_RULES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "sconce/config/diff.h"
#include "sconce/trainer/experiment.pb.h"

namespace sconce::internal {

enum class Continuation : std::uint8_t {
  // The same run, in its own folder.
  kResume,
  // A new run from another's checkpoint. It may also learn at other rates.
  kBranch,
};

// The changes that a run which has taken `step` steps must refuse.
std::vector<ConfigChange> BreakingChanges(ExperimentConfig before,
                                          ExperimentConfig after,
                                          std::int64_t step,
                                          Continuation continuation);

// Sets the rate of the slot's optimizer. Throws if it has no field `lr`.
void SetRate(double lr, OptimizerConfig& optimizer);

// Copies what a run keeps from start to start: what auto_lr_find and
// auto_scale_batch_size found, while they stay on, and the next function's
// fields where `config` leaves them unset.
void KeepRunValues(const ExperimentConfig& former, ExperimentConfig& config);

// Sets the fields that get their defaults only when a run first starts.
void FillRunDefaults(ExperimentConfig& config);

// Gives a config that a run stored the values that its release had for the
// fields that it lacks.
void MigrateStoredConfig(ExperimentConfig& config);

// Such as "trainer.max_epochs: 10 -> 20", with "; " between changes.
std::string FormatChanges(const std::vector<ConfigChange>& changes);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_OPTIONS_RESUME_RULES_H_
