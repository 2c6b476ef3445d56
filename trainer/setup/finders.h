#ifndef SCONCE_TRAINER_SETUP_FINDERS_H_
#define SCONCE_TRAINER_SETUP_FINDERS_H_

#include <memory>
#include <string>

#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/logging/console.h"

namespace sconce::internal {

// Runs the finders that `config` asks for on spare models, and writes what they
// find into it. The data keeps its state. Returns the rate finder's curve as
// CSV, or nothing. Errors are thrown.
std::string Tune(const std::shared_ptr<DataModule>& data, Console& console,
                 ExperimentConfig& config);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_SETUP_FINDERS_H_
