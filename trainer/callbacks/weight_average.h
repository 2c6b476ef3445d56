#ifndef SCONCE_TRAINER_CALLBACKS_WEIGHT_AVERAGE_H_
#define SCONCE_TRAINER_CALLBACKS_WEIGHT_AVERAGE_H_

#include <memory>
#include <vector>

#include "sconce/base/tensor_dict.h"
#include "sconce/checkpoint/state.h"
#include "sconce/trainer/callback.h"

namespace sconce::internal {

// A running average of a model's tensors, by name. Copies share its memory.
class WeightAverage {
 public:
  bool empty() const { return average_.empty(); }

  // Notes which tensors the model has. Any that has taken another's place since
  // the last call, as by surgery, starts its average afresh. The rows of a
  // growable one keep theirs, and a new row starts at its own value.
  void Follow(const TensorDict& weights);

  // Moves the average by `share` of the way to `weights`. A tensor that is new
  // or holds integers is copied.
  void Blend(const TensorDict& weights, double share);

  WeightAverage Clone() const;

  // Gives the model the average until its next step.
  void PutInPlace(RunHandle& run) const;

  void DeclareState(StateRegistry& state) { state.Add("average", &average_); }

 private:
  void FollowRows(const TensorDict& weights);

  TensorDict average_;
  TensorDict followed_;
  std::vector<std::shared_ptr<void>> row_listeners_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_CALLBACKS_WEIGHT_AVERAGE_H_
