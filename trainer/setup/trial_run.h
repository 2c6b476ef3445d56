#ifndef SCONCE_TRAINER_SETUP_TRIAL_RUN_H_
#define SCONCE_TRAINER_SETUP_TRIAL_RUN_H_

#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/loader/batch_source.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/learner.h"
#include "sconce/trainer/options/plan.h"
#include "sconce/trainer/progress.h"

namespace sconce::internal {

// Takes training steps on a spare model, in one process and without a schedule.
// Errors are thrown.
class TrialRun {
 public:
  TrialRun(const std::shared_ptr<DataModule>& data,
           const ExperimentConfig& config);

  // Takes a step, at `lr` if that is given, and returns its loss.
  double Step(std::optional<double> lr = std::nullopt);

 private:
  DataModule& data_;
  BatchSource batches_;
  Plan plan_;
  std::unique_ptr<Learner> learner_;
  Progress progress_;
};

// Runs `trials`, and then gives `data` back the state that it declares. An
// error starts with `field`.
void RunTrials(const char* field, DataModule& data,
               absl::FunctionRef<void()> trials);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_SETUP_TRIAL_RUN_H_
