#ifndef SCONCE_TRAINER_IDLE_SETTINGS_H_
#define SCONCE_TRAINER_IDLE_SETTINGS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/plan.h"

namespace sconce::internal {

// A line for each setting that will have no effect on this run. `first_step` is
// that of a branch's checkpoint, and otherwise 0.
std::vector<std::string> IdleSettings(const ExperimentConfig& config,
                                      const DataModule& data, const Plan& plan,
                                      std::int64_t first_step);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_IDLE_SETTINGS_H_
