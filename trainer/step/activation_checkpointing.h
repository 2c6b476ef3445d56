#ifndef SCONCE_TRAINER_STEP_ACTIVATION_CHECKPOINTING_H_
#define SCONCE_TRAINER_STEP_ACTIVATION_CHECKPOINTING_H_

#include <torch/nn/module.h>

#include <memory>
#include <string>
#include <vector>

#include "sconce/modules/child.h"

namespace sconce::internal {

// While it lives, the model's blocks keep no activations, and the backward pass
// computes each again, with the same random numbers and buffers.
class ActivationCheckpointing {
 public:
  // The blocks are the outermost children that match a pattern or, without
  // patterns, that are numbered and have children. It throws if there are none.
  ActivationCheckpointing(torch::nn::Module& model,
                          const std::vector<std::string>& patterns);
  ~ActivationCheckpointing();

  ActivationCheckpointing(const ActivationCheckpointing&) = delete;
  ActivationCheckpointing& operator=(const ActivationCheckpointing&) = delete;

 private:
  std::vector<std::shared_ptr<ChildSlot>> slots_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_STEP_ACTIVATION_CHECKPOINTING_H_
