#ifndef SCONCE_TRAINER_LEARNER_H_
#define SCONCE_TRAINER_LEARNER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/checkpoint/state.h"
#include "sconce/modules/model.h"
#include "sconce/modules/monitor.h"
#include "sconce/trainer/custom_step.h"
#include "sconce/trainer/distributed/strategy.h"
#include "sconce/trainer/extra_optimizer.pb.h"
#include "sconce/trainer/optim/gradients.h"
#include "sconce/trainer/optim/optimizer.h"
#include "sconce/trainer/optim/optimizer_set.h"
#include "sconce/trainer/optim/schedule.h"
#include "sconce/trainer/sized_batch.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce {

// They mean what the config's fields of these names do.
struct LearnerOptions {
  OptimizerConfig optimizer;
  ScheduleConfig schedule;
  // The gradients' largest joint L2 norm, or element. 0 leaves them alone.
  double gradient_clip_val = 0;
  TrainerConfig::ClipAlgorithm gradient_clip_algorithm = TrainerConfig::NORM;
  // 0 logs no norms.
  double track_grad_norm = 0;
  // For FP64 and BF16_TRUE, give the model its types yourself, and for FP64 the
  // batches too.
  TrainerConfig::Precision precision = TrainerConfig::FP32;
  std::vector<ExtraOptimizerConfig> extra_optimizers;
  // Needed by a schedule that goes by epochs.
  std::optional<std::int64_t> steps_per_epoch;
  bool stock_kernels = false;
  bool activation_checkpointing = false;
  std::vector<std::string> blocks;
};

// Makes one update of a model at a time. It counts no steps and touches no
// file, so a loop of your own can drive it; Session adds what the trainer has.
class Learner {
 public:
  static absl::StatusOr<std::unique_ptr<Learner>> Create(
      std::shared_ptr<Model> model, const LearnerOptions& options);

  // The step that follows `global_step` finished ones: UpdateTree; forward,
  // loss, backward, clipping and update, or the model's CustomStep;
  // UpdateTreeEnd. Returns the detached loss without waiting for its value. The
  // gradients stay until the next step. What the model throws passes through.
  Loss Step(const TensorDict& batch, std::int64_t epoch,
            std::int64_t global_step);

  // The same for one or more batches, as if they were joined into one.
  Loss StepOver(std::span<const SizedBatch> batches, std::int64_t epoch,
                std::int64_t global_step);

  // That step's scheduled rate outside all groups, and then each group's, for
  // the main optimizer.
  std::vector<double> LearningRates(std::int64_t global_step) const;

  // The main optimizer, which follows the model as surgery changes its
  // parameters.
  Optimizer& optimizer() { return *optimizers().main().optimizer; }

  // Taps the model's modules, and these stages:
  //   trainer/forward   the outputs, by name; not in a custom step
  //   trainer/loss      the loss
  //   trainer/backward  the gradients before clipping, by parameter
  //   trainer/update    the updated parameters, by name
  Monitor& monitor() { return monitor_; }

  // The rest is for the trainer, and may change.
  internal::OptimizerSet& optimizers();
  // Declares the state of the schedules and the loss scaler.
  void DeclareState(const StateRegistry& state);
  // Makes each update one of all the strategy's ranks.
  void set_strategy(std::shared_ptr<internal::Strategy> strategy) {
    strategy_ = std::move(strategy);
  }

 private:
  class Update;

  Learner(std::shared_ptr<Model> model, LearnerOptions options,
          internal::OptimizerSet optimizers);

  std::shared_ptr<Model> model_;
  // Null unless the model is one.
  CustomStep* custom_step_;
  LearnerOptions options_;
  internal::OptimizerSet optimizers_;
  std::optional<internal::LossScaler> scaler_;
  std::shared_ptr<internal::Strategy> strategy_ =
      internal::Strategy::SingleProcess();

  Monitor monitor_;
  std::shared_ptr<TapPoint> forward_ = monitor_.Point("trainer/forward");
  std::shared_ptr<TapPoint> loss_ = monitor_.Point("trainer/loss");
  std::shared_ptr<TapPoint> backward_ = monitor_.Point("trainer/backward");
  std::shared_ptr<TapPoint> update_ = monitor_.Point("trainer/update");
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_LEARNER_H_
