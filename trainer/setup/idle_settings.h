#ifndef SCONCE_TRAINER_SETUP_IDLE_SETTINGS_H_
#define SCONCE_TRAINER_SETUP_IDLE_SETTINGS_H_

#include <string>
#include <vector>

#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/options/plan.h"

namespace sconce::internal {

// Returns a line for each setting that will have no effect on a run that goes
// on from `start`.
std::vector<std::string> IdleSettings(const ExperimentConfig& config,
                                      const DataModule& data, const Plan& plan,
                                      const Progress& start, bool is_branch);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_SETUP_IDLE_SETTINGS_H_
