#ifndef SCONCE_TRAINER_BEST_WEIGHTS_H_
#define SCONCE_TRAINER_BEST_WEIGHTS_H_

#include <filesystem>

#include "sconce/base/file_system.h"
#include "sconce/checkpoint/store.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/run/state.h"
#include "sconce/trainer/run_summary.h"

namespace sconce::internal {

// Tests the best checkpoint that loads, or else the run's own model, and adds
// the result to `summary`. The run's model is left as it is. Returns the
// results that are not numbers. Errors are thrown.
TensorDict TestBestWeights(RunState& run, const CheckpointStore& store,
                           FileSystem& files, Console& console,
                           RunSummary& summary);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_BEST_WEIGHTS_H_
