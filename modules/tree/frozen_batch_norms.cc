#include "sconce/modules/tree/frozen_batch_norms.h"

#include <torch/nn/modules/batchnorm.h>

#include <algorithm>

namespace sconce::internal {
namespace {

namespace nn = torch::nn;

// A module and those above it.
struct Lineage {
  const nn::Module* module = nullptr;
  const Lineage* parent = nullptr;
};

bool IsFrozen(const Lineage& lineage) {
  const std::vector<at::Tensor> parameters = lineage.module->parameters();
  if (parameters.empty())
    return lineage.parent != nullptr && IsFrozen(*lineage.parent);
  return std::ranges::none_of(parameters, &at::Tensor::requires_grad);
}

bool IsBatchNorm(const nn::Module& module) {
  return module.as<nn::BatchNorm2d>() != nullptr ||
         module.as<nn::BatchNorm1d>() != nullptr ||
         module.as<nn::BatchNorm3d>() != nullptr;
}

void Hold(const Lineage& parent,
          std::vector<std::shared_ptr<nn::Module>>& held) {
  for (const auto& child : parent.module->children()) {
    if (child == nullptr) continue;
    const Lineage lineage = {child.get(), &parent};
    if (!IsBatchNorm(*child)) {
      Hold(lineage, held);
    } else if (child->is_training() && IsFrozen(lineage)) {
      child->eval();
      held.push_back(child);
    }
  }
}

}  // namespace

FrozenBatchNorms::FrozenBatchNorms(nn::Module& root) { Hold({&root}, held_); }

FrozenBatchNorms::~FrozenBatchNorms() {
  for (const auto& norm : held_) norm->train();
}

}  // namespace sconce::internal
