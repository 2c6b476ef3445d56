#ifndef SCONCE_TRAINER_STATE_LOOP_STATE_H_
#define SCONCE_TRAINER_STATE_LOOP_STATE_H_

#include <cstdint>
#include <string_view>

#include "sconce/checkpoint/state.h"
#include "sconce/trainer/evaluate/best_scores.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/run/checkpoint_parts.h"
#include "sconce/trainer/step/loss_mean.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {

// Names a validation that failed, and that the next start must make first.
enum class OwedValidation : std::uint8_t {
  kNone = 0,
  kPlanned = 1,
  kOfLastStep = 2
};

// Holds what the loop itself changes from step to step.
struct LoopState {
  Progress progress;
  LossMean loss;
  LatestMetrics latest;
  BestScores best_scores;
  // After this step the callbacks last heard OnTrainEnd.
  std::int64_t ended_step = -1;
  OwedValidation owed_validation = OwedValidation::kNone;
  bool stop_requested = false;
  // The second includes validation, as max_time does.
  double train_seconds = 0;
  double elapsed_seconds = 0;
  // It is set once a step, so that all of the step's decisions agree.
  bool out_of_time = false;
  // Later starts keep the count of the first, if they can.
  int threads = 1;

  // Returns RunSummary's reason once the run is over. Before, it is empty.
  std::string_view StopReason(const TrainerConfig& config) const;

  // The first declares all but `latest` and what the second does. Their names
  // are part of the format, so a new one needs a migration.
  void DeclareState(StateRegistry& state);
  StateRegistry Clock();
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_STATE_LOOP_STATE_H_
