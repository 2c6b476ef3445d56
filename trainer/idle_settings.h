#ifndef SCONCE_TRAINER_IDLE_SETTINGS_H_
#define SCONCE_TRAINER_IDLE_SETTINGS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "sconce/trainer/experiment.pb.h"

namespace sconce::internal {

// A sentence for each setting that will do nothing, or not what it seems to, in
// a run that began at `first_step`. They are no errors, since a limit may be
// raised later.
std::vector<std::string> IdleSettings(const ExperimentConfig& config,
                                      std::int64_t first_step,
                                      std::int64_t steps_per_epoch);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_IDLE_SETTINGS_H_
