#include "sconce/trainer/setup/trial_run.h"

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sconce/base/context.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensor_file.h"
#include "sconce/checkpoint/state.h"
#include "sconce/modules/model.h"
#include "sconce/modules/updateable.h"
#include "sconce/trainer/extra_optimizer.pb.h"
#include "sconce/trainer/load/build.h"
#include "sconce/trainer/load/saved_model.h"
#include "sconce/trainer/load/warm_start.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {
namespace {

TrainerConfig WithoutValidation(TrainerConfig config) {
  config.clear_val_check_interval();
  return config;
}

}  // namespace

TrialRun::TrialRun(const std::shared_ptr<DataModule>& data,
                   const ExperimentConfig& config)
    : data_(*data),
      batches_(data, config),
      plan_(WithoutValidation(config.trainer()), batches_.epoch()) {
  LearnerOptions options = LearnerOptionsOf(config);
  options.schedule.Clear();
  for (ExtraOptimizerConfig& extra : options.extra_optimizers)
    extra.clear_schedule();
  const std::shared_ptr<Model> model = BuildNewModel(config, *data);
  batches_.FitBatchesTo(*model);
  learner_ = OrThrow(Learner::Create(model, options));
}

double TrialRun::Step(std::optional<double> lr) {
  if (lr.has_value())
    learner_->optimizers().FixRates(
        std::vector(learner_->optimizer().rates().size(), *lr));
  const PlannedStep step = plan_.Next(progress_);
  UpdateTree(data_, progress_.epoch, progress_.step);
  const Loss loss =
      learner_->StepOver(batches_.Batches(progress_, step.batches),
                         progress_.epoch, progress_.step);
  progress_ = step.after;
  return loss.value.item<double>();
}

void RunTrials(const char* field, DataModule& data,
               absl::FunctionRef<void()> trials) {
  StateRegistry state;
  DeclareTreeState(data, state);
  TensorFile before = OrThrow(state.Capture());
  before.tensors.Transform(
      [](const std::string& /*name*/, const at::Tensor& tensor) {
        return tensor.clone();
      });

  InContext(field, trials);
  OrThrow(state.Restore(before));
}

}  // namespace sconce::internal
