#ifndef SCONCE_TRAINER_LEARNER_H_
#define SCONCE_TRAINER_LEARNER_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/modules/model.h"
#include "sconce/modules/monitor.h"
#include "sconce/trainer/optim/optimizer.h"
#include "sconce/trainer/optim/schedule.h"

namespace sconce {

struct LearnerOptions {
  OptimizerConfig optimizer;
  ScheduleConfig schedule;
  // The gradients' largest joint L2 norm. 0 leaves them alone.
  double gradient_clip_val = 0;
};

// Makes one update of a model at a time. It counts no steps and touches no
// file, so a loop of your own can drive it.
class Learner {
 public:
  static absl::StatusOr<std::unique_ptr<Learner>> Create(
      std::shared_ptr<Model> model, const LearnerOptions& options);

  // The step that follows `global_step` finished ones: UpdateTree, forward,
  // loss, backward, clipping, update, UpdateTreeEnd. Returns the detached loss
  // without waiting for its value. The gradients stay until the next step.
  // What the model throws passes through.
  Loss Step(const TensorDict& batch, std::int64_t epoch,
            std::int64_t global_step);

  // That step's rate outside all groups, and then each group's.
  std::vector<double> LearningRates(std::int64_t global_step) const;

  // The optimizer, which follows the model as surgery changes its parameters.
  Optimizer& optimizer();

  // Taps the model's modules, and these stages:
  //   trainer/forward   the outputs, by name
  //   trainer/loss      the loss
  //   trainer/backward  the gradients before clipping, by parameter
  //   trainer/update    the updated parameters, by name
  Monitor& monitor() { return monitor_; }

 private:
  Learner(std::shared_ptr<Model> model, std::shared_ptr<Optimizer> optimizer,
          Schedule schedule, double gradient_clip_val);

  void FollowParameters();
  void PassGradients();
  void PassParameters();

  std::shared_ptr<Model> model_;
  std::shared_ptr<Optimizer> optimizer_;
  Schedule schedule_;
  double gradient_clip_val_;
  // The model's parameters when the optimizer was last given them.
  std::vector<at::Tensor> parameters_;

  Monitor monitor_;
  std::shared_ptr<TapPoint> forward_ = monitor_.Point("trainer/forward");
  std::shared_ptr<TapPoint> loss_ = monitor_.Point("trainer/loss");
  std::shared_ptr<TapPoint> backward_ = monitor_.Point("trainer/backward");
  std::shared_ptr<TapPoint> update_ = monitor_.Point("trainer/update");
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_LEARNER_H_
