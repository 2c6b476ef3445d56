#ifndef SCONCE_TRAINER_STEP_ACTIVATION_CHECKPOINTING_H_
#define SCONCE_TRAINER_STEP_ACTIVATION_CHECKPOINTING_H_

#include <torch/nn/module.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "sconce/modules/child.h"

namespace sconce::internal {

// While it lives, the model's blocks keep no activations, and the backward pass
// computes each again, with the same random numbers and buffers.
class ActivationCheckpointing {
 public:
  // The blocks are those of FindBlocks.
  ActivationCheckpointing(torch::nn::Module& model,
                          const std::vector<std::string>& patterns);
  ~ActivationCheckpointing();

  ActivationCheckpointing(const ActivationCheckpointing&) = delete;
  ActivationCheckpointing& operator=(const ActivationCheckpointing&) = delete;

 private:
  // It has each block, with what was around its calls before.
  std::vector<
      std::pair<std::shared_ptr<ChildSlot>, decltype(ChildSlot::around_call)>>
      former_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_STEP_ACTIVATION_CHECKPOINTING_H_
