#ifndef SCONCE_MODULES_TRAINED_STEPS_H_
#define SCONCE_MODULES_TRAINED_STEPS_H_

#include <algorithm>
#include <cstdint>

#include "sconce/modules/module.h"

namespace sconce {

// Counts the steps that its parent has trained for, in this run and in those
// that its weights came from. A schedule that reads it in place of
// `global_step` goes on from where the weights were saved. Add it with
// AddChild, and read it in the parent's UpdateStep.
class TrainedSteps : public Module {
 public:
  // Returns the number of steps before the present one or, after weights were
  // loaded, before the last one that they took.
  std::int64_t count() const { return count_; }

  void UpdateStep(std::int64_t /*epoch*/, std::int64_t /*global_step*/,
                  bool on_load_weights) override {
    if (on_load_weights) finished_ = saved_.item<std::int64_t>();
    count_ =
        on_load_weights ? std::max<std::int64_t>(finished_ - 1, 0) : finished_;
  }

  void UpdateStepEnd(std::int64_t /*epoch*/,
                     std::int64_t /*global_step*/) override {
    saved_.fill_(++finished_);
  }

 private:
  at::Tensor saved_ = register_buffer("finished", at::zeros({}, at::kLong));
  // It is a copy of the buffer, which could only be read by waiting for a GPU.
  std::int64_t finished_ = 0;
  std::int64_t count_ = 0;
};

}  // namespace sconce

#endif  // SCONCE_MODULES_TRAINED_STEPS_H_
