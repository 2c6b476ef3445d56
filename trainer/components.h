// Builds a run's data and model from its config. Errors are thrown as
// StatusError, and start with the config's field.

#ifndef SCONCE_TRAINER_COMPONENTS_H_
#define SCONCE_TRAINER_COMPONENTS_H_

#include <memory>

#include "sconce/modules/model.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/learner.h"

namespace sconce::internal {

// Each seeds LibTorch's generator first, so neither depends on the other's
// draws. Data that is given `fitted` fits no preprocessing of its own.
std::shared_ptr<DataModule> BuildData(
    const ExperimentConfig& config,
    std::shared_ptr<const FittedData> fitted = nullptr);
std::shared_ptr<Model> BuildModel(const ExperimentConfig& config,
                                  const DataSpec& spec);

// All but the steps in an epoch.
LearnerOptions LearnerOptionsOf(const ExperimentConfig& config);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_COMPONENTS_H_
