#ifndef SCONCE_TRAINER_SETUP_SET_UP_H_
#define SCONCE_TRAINER_SETUP_SET_UP_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "sconce/checkpoint/retention.h"
#include "sconce/modules/model.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/distributed/strategy.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/interrupts.h"
#include "sconce/trainer/run/outputs.h"
#include "sconce/trainer/run_options.h"
#include "sconce/trainer/run_summary.h"
#include "sconce/trainer/setup/build_run.h"

namespace sconce::internal {

// What the checkpoint that a run resumes from says of the checkpoints so far.
struct ResumedSaves {
  ScoredStep last;
  std::int64_t result_step = 0;
};

// Holds a run that is ready for FitLoop, or that had finished before.
struct PreparedRun {
  std::shared_ptr<Strategy> strategy;
  RunOutputs outputs;
  Interrupts* interrupts = nullptr;
  // If it is set, nothing was built.
  std::optional<RunSummary> finished;
  BuiltRun built;
  // It is set if the run goes on from a checkpoint of its own.
  std::optional<ResumedSaves> resumed;
  // The loop starts from these, whatever the caller draws meanwhile.
  RandomStates random_states;
  // It is the model in training and, once the run is over, its result.
  std::shared_ptr<Model> model;
};

// Does all that bad config or input can make fail, and only then takes a new
// folder. Errors are thrown.
std::unique_ptr<PreparedRun> SetUpRun(ExperimentConfig config,
                                      const RunOptions& options, bool own_loop);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_SETUP_SET_UP_H_
