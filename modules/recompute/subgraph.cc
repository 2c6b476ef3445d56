#include "sconce/modules/recompute/subgraph.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/functions/utils.h>

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "sconce/modules/kernels/node.h"

namespace sconce::internal {
namespace {

using torch::autograd::Edge;
using torch::autograd::Node;

struct Sink : Node {
  Subgraph::Tensors apply(Subgraph::Tensors&& given) override {
    gradients = std::move(given);
    return {};
  }

  Subgraph::Tensors gradients;
};

}  // namespace

// A leaf's node has the largest number of all, and another thread counts by
// itself.
bool Subgraph::Holds(const Node* node) const {
  return node != nullptr && node->sequence_nr() >= first_ &&
         node->sequence_nr() < at::sequence_number::peek();
}

bool Subgraph::Made(const at::Tensor& tensor) const {
  return tensor.defined() && Holds(tensor.grad_fn().get());
}

std::vector<Edge*> Subgraph::EdgesOut(const Tensors& results) const {
  std::vector<Node*> waiting;
  for (const at::Tensor& result : results) {
    if (Made(result)) waiting.push_back(result.grad_fn().get());
  }
  absl::flat_hash_set<Node*> seen;
  std::vector<Edge*> out;
  while (!waiting.empty()) {
    Node* const node = waiting.back();
    waiting.pop_back();
    if (!seen.insert(node).second) continue;
    for (Edge& edge : node->next_edges()) {
      if (Holds(edge.function.get())) {
        waiting.push_back(edge.function.get());
      } else if (edge.is_valid()) {
        out.push_back(&edge);
      }
    }
  }
  return out;
}

Subgraph::Edges Subgraph::Exits(const Tensors& results) const {
  Edges exits;
  for (const Edge* const edge : EdgesOut(results)) {
    if (std::ranges::find(exits, *edge) == exits.end()) exits.push_back(*edge);
  }
  return exits;
}

Subgraph::Tensors Subgraph::Differentiate(const Tensors& results,
                                          const Tensors& gradients,
                                          const Edges& exits) const {
  const std::vector<Edge*> edges = EdgesOut(results);
  const auto sink = kernels::MakeNode<Sink, kernels::NodePointer>();
  for (const Edge& exit : exits) {
    const auto& like = exit.function->input_metadata(exit.input_nr);
    sink->add_input_metadata(at::empty({}, like.options().layout(at::kStrided))
                                 .expand_symint(like.shape_as_dim_vector()));
  }
  for (Edge* const edge : edges) {
    const auto found = std::ranges::find(exits, *edge);
    TORCH_CHECK(found != exits.end(),
                "it used other tensors when it was computed again");
    *edge = Edge(sink, static_cast<std::uint32_t>(found - exits.begin()));
  }
  torch::autograd::backward(results, gradients);
  Tensors arrived = std::move(static_cast<Sink&>(*sink).gradients);
  arrived.resize(exits.size());
  return arrived;
}

at::Tensor AsResultOf(const kernels::NodePointer& node,
                      const at::Tensor& tensor) {
  at::Tensor result = tensor.variable_data();
  torch::autograd::set_history(result, node);
  return result;
}

}  // namespace sconce::internal
