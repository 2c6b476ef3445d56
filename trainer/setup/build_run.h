#ifndef SCONCE_TRAINER_SETUP_BUILD_RUN_H_
#define SCONCE_TRAINER_SETUP_BUILD_RUN_H_

#include <filesystem>
#include <memory>
#include <string>

#include "sconce/trainer/distributed/strategy.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/logging/model_summary.h"
#include "sconce/trainer/run/find_start.h"
#include "sconce/trainer/run/outputs.h"
#include "sconce/trainer/run_options.h"
#include "sconce/trainer/state/components.h"
#include "sconce/trainer/state/loop_state.h"

namespace sconce::internal {

// What is found out as a run is built, and is written or shown when it starts.
struct StartNotes {
  // It is for config.txtpb, which leaves the schedules' lengths to the run.
  ExperimentConfig stored_config;
  ModelSummary model_summary;
  std::string lr_curve;
  // The folder of the run whose checkpoint it starts from, if any.
  std::filesystem::path former_run;
};

struct BuiltRun {
  std::unique_ptr<const Components> components;
  LoopState state;
  StartNotes notes;
};

// Builds a run at step 0, or as it was when it saved `start.resume`. It makes
// every check that can be made before training, and writes no file. Errors are
// thrown.
BuiltRun BuildRun(const Start& start, const RunOptions& options, bool own_loop,
                  const std::shared_ptr<Strategy>& strategy,
                  RunOutputs& outputs);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_SETUP_BUILD_RUN_H_
