#include "sconce/modules/kernels/step/backward.h"

#include <c10/util/SmallVector.h>
#include <torch/csrc/autograd/anomaly_mode.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include <cstddef>
#include <string>
#include <typeinfo>
#include <utility>

#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/replacement.h"

namespace sconce::internal::kernels {
namespace {

using torch::autograd::Node;
using Chain = c10::SmallVector<Node*, 16>;

bool HasHooks(Node& node) {
  return !node.pre_hooks().empty() || !node.post_hooks().empty() ||
         !node.tensor_pre_hooks().empty() ||
         !node.retains_grad_hooks().empty() ||
         node.tensor_post_acc_grad_hooks() != nullptr;
}

bool IsLeaf(const Node& node) {
  return node.num_outputs() == 0 &&
         typeid(node) == typeid(torch::autograd::AccumulateGrad);
}

// From `node` down. Empty unless all other edges lead to leaves.
Chain ChainFrom(Node* node) {
  Chain chain;
  while (node != nullptr) {
    if (dynamic_cast<KernelNode*>(node) == nullptr || HasHooks(*node))
      return {};
    chain.push_back(std::exchange(node, nullptr));
    for (const torch::autograd::Edge& edge : chain.back()->next_edges()) {
      Node* const next = edge.function.get();
      if (next == nullptr || (IsLeaf(*next) && !HasHooks(*next))) continue;
      if (node != nullptr) return {};
      node = next;
    }
  }
  return chain;
}

// Moved, since a leaf keeps a gradient without a copy only if it is unshared.
Tensors Call(Node& node, at::Tensor gradient) {
  Tensors gradients;
  gradients.push_back(std::move(gradient));
  return node(std::move(gradients));
}

}  // namespace

bool TryBackwardAlongChain(const at::Tensor& loss) {
  if (!IsPlain(loss) || loss.numel() != 1 ||
      torch::autograd::AnomalyMode::is_enabled() ||
      torch::autograd::get_current_node() != nullptr) {
    return false;
  }
  const Chain chain = ChainFrom(loss.grad_fn().get());
  if (chain.empty()) return false;
  const at::NoGradGuard no_grad;
  at::Tensor gradient = NewFloats(loss.sizes());
  *Write(gradient) = 1;
  for (Node* const node : chain) {
    Tensors gradients = Call(*node, std::exchange(gradient, {}));
    node->release_variables();
    torch::autograd::validate_outputs(
        node->next_edges(), gradients,
        [node](const std::string& what) { return node->name() + ": " + what; });
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      Node* const next = node->next_edge(i).function.get();
      if (next == nullptr) continue;
      if (next->num_outputs() == 0) {
        Call(*next, std::move(gradients[i]));
      } else {
        gradient = std::move(gradients[i]);
      }
    }
  }
  return true;
}

}  // namespace sconce::internal::kernels
