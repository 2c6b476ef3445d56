// Reads a module's own parameters in place, for code that runs at every step.
// The public accessors copy them, and build their names.

#ifndef SCONCE_MODULES_TREE_OWN_TENSORS_H_
#define SCONCE_MODULES_TREE_OWN_TENSORS_H_

#include <torch/nn/module.h>

namespace sconce::internal {

struct OwnTensors : torch::nn::Module {
  static const auto& Parameters(const torch::nn::Module& module) {
    return module.*&OwnTensors::parameters_;
  }
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_TREE_OWN_TENSORS_H_
