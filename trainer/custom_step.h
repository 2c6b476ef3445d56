#ifndef SCONCE_TRAINER_CUSTOM_STEP_H_
#define SCONCE_TRAINER_CUSTOM_STEP_H_

#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/modules/model.h"
#include "sconce/trainer/sized_batch.h"

namespace sconce {

// The optimizer that takes the parameters which no extra one matches.
inline constexpr std::string_view kMainOptimizer = "main";

// Makes the updates of one step. Only Learner implements it.
class Updater {
 public:
  using LossFunction = absl::FunctionRef<Loss(const TensorDict& batch)>;

  virtual ~Updater() = default;

  // Calls `loss` for each of the step's batches, at the run's precision, and
  // updates the parameters of the named optimizer, and no others, to lower it.
  // Accumulation, clipping and the schedule apply. Returns the detached loss.
  // An optimizer that needs a closure, such as L-BFGS, repeats those calls; the
  // loss is then the first.
  virtual Loss Minimize(std::string_view optimizer, LossFunction loss) = 0;

  // Returns the step's batches, of which accumulation makes several. One has no
  // tensors if an epoch's last samples have all gone to other ranks.
  virtual std::span<const SizedBatch> batches() const = 0;

  // Returns the step's only batch, and throws if it has several.
  const TensorDict& batch() const {
    TORCH_CHECK(batches().size() == 1, "the step accumulates ",
                batches().size(), " batches; take them from batches()");
    return batches().front().tensors;
  }
};

// A second base for a Model that takes a step in its own way:
//
//   Loss TrainStep(Updater& updater) override {
//     updater.Minimize("critic", [&](const TensorDict& batch) { ... });
//     return updater.Minimize(kMainOptimizer, [&](const TensorDict& batch) {
//     ... });
//   }
//
// Validation still uses `forward` and ComputeLoss.
class CustomStep {
 public:
  virtual ~CustomStep() = default;

  // Returns what is logged as "train/loss".
  virtual Loss TrainStep(Updater& updater) = 0;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_CUSTOM_STEP_H_
