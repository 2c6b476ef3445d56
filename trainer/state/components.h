#ifndef SCONCE_TRAINER_STATE_COMPONENTS_H_
#define SCONCE_TRAINER_STATE_COMPONENTS_H_

#include <memory>

#include "sconce/checkpoint/state.h"
#include "sconce/modules/model.h"
#include "sconce/trainer/distributed/strategy.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/learner.h"
#include "sconce/trainer/state/callback_list.h"
#include "sconce/trainer/state/schedule_lengths.h"
#include "sconce/trainer/state/training_data.h"

namespace sconce::internal {

// Holds the parts of a run. It is built whole and then only read, and each part
// keeps its own state.
struct Components {
  ExperimentConfig config;
  std::shared_ptr<Strategy> strategy;
  std::unique_ptr<TrainingData> data;
  std::unique_ptr<ScheduleLengths> schedule_lengths;
  std::shared_ptr<Model> model;
  std::unique_ptr<Learner> learner;
  std::unique_ptr<CallbackList> callbacks;
  StateRegistry user_state;
  // Whether a Session drives the run.
  bool own_loop = false;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_STATE_COMPONENTS_H_
