// Tries a run's parts before it trains, so that a mistake shows at once and not
// hours in. Errors are thrown as StatusError, and start with the config's
// field.

#ifndef SCONCE_TRAINER_REHEARSAL_H_
#define SCONCE_TRAINER_REHEARSAL_H_

#include <cstdint>
#include <memory>
#include <set>
#include <string>

#include "sconce/modules/model.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/experiment.pb.h"

namespace sconce::internal {

struct Trial {
  // What a validation would log.
  std::set<std::string> metric_names;
  // As LargestOperation measures it.
  std::int64_t largest_operation = 0;
};

// Evaluates the first batch of training samples.
Trial TryOneBatch(Model& model, DataModule& data, std::int64_t batch_size);

// Fails unless the run will log the metric that ranks its checkpoints.
void CheckMonitoredMetric(const CheckpointConfig& config, const Trial& trial,
                          const DataModule& data);

// Makes the surgery from `step` on to `spare`, a model that is then of no use,
// and evaluates a batch after each step's changes.
void RehearseSurgery(const ExperimentConfig& config, Model& spare,
                     DataModule& data, std::int64_t step,
                     std::int64_t steps_per_epoch);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_REHEARSAL_H_
