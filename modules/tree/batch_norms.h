#ifndef SCONCE_MODULES_TREE_BATCH_NORMS_H_
#define SCONCE_MODULES_TREE_BATCH_NORMS_H_

#include <torch/nn/modules/batchnorm.h>

namespace sconce::internal {

// Calls `visit` with each batch norm in `root`, as its own type.
template <typename Visit>
void ForEachBatchNorm(torch::nn::Module& root, const Visit& visit) {
  if (auto* const norm = root.as<torch::nn::BatchNorm1d>()) visit(*norm);
  if (auto* const norm = root.as<torch::nn::BatchNorm2d>()) visit(*norm);
  if (auto* const norm = root.as<torch::nn::BatchNorm3d>()) visit(*norm);
  for (const auto& child : root.children()) ForEachBatchNorm(*child, visit);
}

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_TREE_BATCH_NORMS_H_
