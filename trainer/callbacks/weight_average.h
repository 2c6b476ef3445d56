#ifndef SCONCE_TRAINER_CALLBACKS_WEIGHT_AVERAGE_H_
#define SCONCE_TRAINER_CALLBACKS_WEIGHT_AVERAGE_H_

#include "sconce/base/tensor_dict.h"
#include "sconce/checkpoint/state.h"
#include "sconce/trainer/callback.h"

namespace sconce::internal {

// A running average of a model's tensors, by name. Copies share its memory.
class WeightAverage {
 public:
  bool empty() const { return average_.empty(); }

  // Notes which tensors the model has. Any that has taken another's place since
  // the last call, as by surgery, starts its average afresh.
  void Follow(const TensorDict& weights);

  // Moves the average by `share` of the way to `weights`. A tensor that is new
  // or holds integers is copied.
  void Blend(const TensorDict& weights, double share);

  WeightAverage Clone() const;

  // Gives the model the average until its next step.
  void PutInPlace(RunHandle& run) const;

  void DeclareState(StateRegistry& state) { state.Add("average", &average_); }

 private:
  TensorDict average_;
  TensorDict followed_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_CALLBACKS_WEIGHT_AVERAGE_H_
