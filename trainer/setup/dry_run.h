// Tries a run's parts before it trains, so that a mistake shows at once and not
// hours in. Errors are thrown as StatusError, and start with the config's
// field.

#ifndef SCONCE_TRAINER_SETUP_DRY_RUN_H_
#define SCONCE_TRAINER_SETUP_DRY_RUN_H_

#include <cstdint>
#include <memory>

#include "sconce/modules/model.h"
#include "sconce/modules/monitor.h"
#include "sconce/trainer/checkpoint_options.pb.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/optim/optimizer_set.h"
#include "sconce/trainer/options/plan.h"
#include "sconce/trainer/progress.h"

namespace sconce::internal {

struct Trial {
  // What a validation would log.
  Metrics metrics;
  // As LargestOperation measures it.
  std::int64_t largest_operation = 0;
};

// Evaluates the first batch of training samples or, for named data sets and
// streams, of held-out ones. Without any, it goes by the parameters' sizes.
Trial TryOneBatch(Model& model, DataModule& data,
                  const ExperimentConfig& config);

// Evaluates num_sanity_val_steps batches, and drops the results.
void CheckSanity(Model& model, DataModule& data,
                 const ExperimentConfig& config);

// Fails unless the run will log what ranks its checkpoints and what its
// schedules watch. `validation` is empty if it does not validate.
void CheckMonitoredMetrics(const CheckpointConfig& config,
                           OptimizerSet& optimizers, const Metrics& validation);

// Under `deterministic` on a GPU, fails if a training step has operations
// without such a kernel, and names them all.
void CheckDeterministic(const std::shared_ptr<DataModule>& data,
                        const ExperimentConfig& config);

// Fails for a tap whose path is neither in `now` nor in `operated`, the model
// after its surgery, unless `former` had it. The last two may be null.
void CheckTaps(const ExperimentConfig& config, Monitor& now, Model* operated,
               const ExperimentConfig* former);

// Fails for what only the trainer's own loop can honour.
void CheckFitsOwnLoop(const ExperimentConfig& config, const DataModule& data);

// Makes the surgery from `step` on to `spare`, a model that is then of no use,
// and evaluates a batch after each step's changes.
void DryRunSurgery(const ExperimentConfig& config, Model& spare,
                   DataModule& data, std::int64_t step, const Plan& plan);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_SETUP_DRY_RUN_H_
