#ifndef SCONCE_MODULES_TREE_FROZEN_BATCH_NORMS_H_
#define SCONCE_MODULES_TREE_FROZEN_BATCH_NORMS_H_

#include <torch/nn/module.h>

#include <memory>
#include <vector>

namespace sconce::internal {

// Keeps a model's frozen batch norms in eval mode while it lives, so that they
// use their statistics and do not change them.
//
// A norm is frozen if none of its parameters requires a gradient. One without
// parameters follows the nearest module above it that has any. Nothing is
// stored, so this holds however the norm was frozen, thawed or restored.
class FrozenBatchNorms {
 public:
  explicit FrozenBatchNorms(torch::nn::Module& root);
  ~FrozenBatchNorms();

  FrozenBatchNorms(const FrozenBatchNorms&) = delete;
  FrozenBatchNorms& operator=(const FrozenBatchNorms&) = delete;

 private:
  std::vector<std::shared_ptr<torch::nn::Module>> held_;
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_TREE_FROZEN_BATCH_NORMS_H_
