// A new run whose `weights` are another run's: what it takes over from that
// run beside them. Errors are thrown as StatusError.

#ifndef SCONCE_TRAINER_LOAD_WARM_START_H_
#define SCONCE_TRAINER_LOAD_WARM_START_H_

#include <memory>

#include "sconce/modules/model.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/load/build.h"
#include "sconce/trainer/logging/console.h"

namespace sconce::internal {

// The samples that any of the model's `weights` trained on, and the
// preprocessing of the run that model.weights names as a whole.
DataHistory WarmStartHistory(const ExperimentConfig& config, Console& console);

// As BuildModel. The rows of a run's weights follow the names of the data's
// classes, tokens and inputs, and new names get fresh rows.
std::shared_ptr<Model> BuildNewModel(const ExperimentConfig& config,
                                     const DataModule& data);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOAD_WARM_START_H_
