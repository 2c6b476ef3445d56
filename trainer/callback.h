#ifndef SCONCE_TRAINER_CALLBACK_H_
#define SCONCE_TRAINER_CALLBACK_H_

#include <filesystem>
#include <string>

#include "sconce/checkpoint/state.h"
#include "sconce/modules/model.h"
#include "sconce/modules/monitor.h"
#include "sconce/trainer/progress.h"

namespace sconce {

// What a callback may see and do between steps. Only the trainer implements it,
// and it is valid only during the call.
class RunHandle {
 public:
  virtual ~RunHandle() = default;

  virtual const Progress& progress() const = 0;
  virtual Model& model() = 0;

  // Taps the model's modules, and the stages that Learner names.
  virtual Monitor& monitor() = 0;

  // Ends the run after this step, as if it had reached a limit. The request is
  // saved, so the run does not go on when it is started again.
  virtual void RequestStop() = 0;

  // Saves all state to FOLDER/NAME once this step's callbacks have run. It is
  // never rotated away. An empty name stands for a timestamp, and an empty
  // folder for the run's checkpoints/.
  virtual void RequestCheckpoint(const std::string& name,
                                 const std::filesystem::path& folder) = 0;
  void RequestCheckpoint(const std::string& name = "") {
    RequestCheckpoint(name, {});
  }
};

// Code that runs between steps. What it throws ends the run with an error.
class Callback {
 public:
  virtual ~Callback() = default;

  // At each start of the run, after any saved state has been restored.
  virtual void OnFitStart(RunHandle& /*run*/) {}

  // After a step, in this order.
  virtual void OnStepEnd(RunHandle& /*run*/) {}
  virtual void OnValidationEnd(RunHandle& /*run*/, const Metrics& /*metrics*/) {
  }
  virtual void OnEpochEnd(RunHandle& /*run*/) {}

  // Names what a checkpoint must keep. Called afresh for each save and load.
  virtual void DeclareState(StateRegistry& /*state*/) {}
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_CALLBACK_H_
