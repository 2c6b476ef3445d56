#ifndef SCONCE_TRAINER_CALLBACK_H_
#define SCONCE_TRAINER_CALLBACK_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sconce/checkpoint/state.h"
#include "sconce/modules/model.h"
#include "sconce/modules/monitor.h"
#include "sconce/trainer/parameter_group.h"
#include "sconce/trainer/progress.h"

namespace sconce {

// What a callback may see and do between steps. Only the trainer implements it,
// and it is valid only during the call. To log, use a Logger.
class RunHandle {
 public:
  virtual ~RunHandle() = default;

  virtual const Progress& progress() const = 0;
  virtual Model& model() = 0;

  // Taps the model's modules, and the stages that Learner names.
  virtual Monitor& monitor() = 0;

  // Ends the run after this step, as if it had reached a limit, or later once
  // min_epochs and min_steps are met. The request is saved, so the run does not
  // go on when it is started again.
  virtual void RequestStop() = 0;

  // Saves all state to FOLDER/NAME once this step's callbacks have run. It is
  // never rotated away. An empty name stands for a timestamp, and an empty
  // folder for the run's checkpoints/.
  virtual void RequestCheckpoint(const std::string& name,
                                 const std::filesystem::path& folder) = 0;
  void RequestCheckpoint(const std::string& name = "") {
    RequestCheckpoint(name, {});
  }

  // Whether the last finished step is the run's last, as far as is known.
  virtual bool ending() const = 0;

  // Whether min_epochs and min_steps are met, so that RequestStop acts at once.
  virtual bool may_stop() const = 0;
  // In OnTrainEnd: makes the model's present weights the run's result, in place
  // of the best checkpoint. They are validated again if they had been.
  virtual void UseWeightsAsResult() = 0;
  // Whether the validation under way is made only because the run ends. One
  // that goes on from here with higher limits would not have had it.
  virtual bool validation_is_extra() const = 0;

  // Returns every optimizer's groups, as the next step will use them.
  virtual std::vector<ParameterGroup> groups() = 0;

  // Gives each of those groups a rate in place of its schedule's, until the
  // next call. Empty goes back to the schedules. It is not saved.
  virtual void SetLearningRates(const std::vector<double>& rates) = 0;

  // Stops the parameters of these names from learning, and returns the names of
  // those that had been learning. A branch that starts the config's callbacks
  // afresh thaws what they froze in this way.
  virtual std::vector<std::string> Freeze(
      const std::vector<std::string>& names) = 0;
  // Lets them learn again. It passes over names that surgery has removed.
  virtual void Thaw(const std::vector<std::string>& names) = 0;

  // Lets you change the model's tensors for validation, checkpoints and the
  // run's result: before the next step they get back the values that they have
  // now.
  virtual void SetTrainingWeightsAside() = 0;

  // Passes an epoch of training batches through the model's `forward`, without
  // gradients and in its present mode, as batch statistics need.
  virtual void ForwardOneEpoch() = 0;
};

// What is known of a run before it trains.
struct RunOutline {
  // Valid while the callback is built.
  Model* model = nullptr;
  // Nothing for a run without a limit or, for the second, without epochs.
  std::optional<std::int64_t> total_steps;
  std::optional<std::int64_t> total_epochs;
  // Has the names that a validation gives, if they are known.
  std::optional<Metrics> trial_validation;
};

// Code that runs between steps. What it throws ends the run with an error. Give
// one to RunOptions, or register it with SCONCE_REGISTER(sconce::Callback,
// ...), for a config that extends CallbackConfig.
class Callback {
 public:
  using Context = RunOutline;

  virtual ~Callback() = default;

  // At each start of the run, after any saved state has been restored.
  virtual void OnFitStart(RunHandle& /*run*/) {}

  // Around a step, in this order.
  virtual void OnStepStart(RunHandle& /*run*/) {}
  virtual void OnStepEnd(RunHandle& /*run*/) {}
  // Before a validation, and after the last step even if there is none.
  virtual void OnEvaluationStart(RunHandle& /*run*/) {}
  virtual void OnValidationEnd(RunHandle& /*run*/, const Metrics& /*metrics*/) {
  }
  virtual void OnEpochEnd(RunHandle& /*run*/) {}
  // Once the run is known to be over: between the last step's OnEvaluationStart
  // and its validation or, if that validation ended the run, after it.
  virtual void OnTrainEnd(RunHandle& /*run*/) {}

  // Names what a checkpoint must keep. Called afresh for each save and load.
  virtual void DeclareState(StateRegistry& /*state*/) {}
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_CALLBACK_H_
