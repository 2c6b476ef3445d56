// Separates the part of autograd's graph that one call made from the rest.

#ifndef SCONCE_MODULES_RECOMPUTE_SUBGRAPH_H_
#define SCONCE_MODULES_RECOMPUTE_SUBGRAPH_H_

#include <ATen/SequenceNumber.h>
#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/function.h>

#include <cstdint>
#include <vector>

namespace sconce::internal {

// It stands for the nodes that this thread makes while it lives.
class Subgraph {
 public:
  using Tensors = std::vector<at::Tensor>;
  using Edges = torch::autograd::edge_list;

  // Autocast's cache would carry a node from one call into the next.
  Subgraph() { at::autocast::set_autocast_cache_enabled(false); }
  ~Subgraph() { at::autocast::set_autocast_cache_enabled(cached_); }
  Subgraph(const Subgraph&) = delete;
  Subgraph& operator=(const Subgraph&) = delete;

  // Whether one of its nodes made `tensor`.
  bool Made(const at::Tensor& tensor) const;

  // Returns each edge that leaves it below `results`, once.
  Edges Exits(const Tensors& results) const;

  // Returns the gradient that reaches each of `exits`, and passes none on. It
  // throws if there is another exit. The subgraph is of no use afterwards.
  Tensors Differentiate(const Tensors& results, const Tensors& gradients,
                        const Edges& exits) const;

 private:
  bool Holds(const torch::autograd::Node* node) const;
  std::vector<torch::autograd::Edge*> EdgesOut(const Tensors& results) const;

  std::uint64_t first_ = at::sequence_number::peek();
  bool cached_ = at::autocast::is_autocast_cache_enabled();
};

// Returns `tensor`'s values as the next result of `node`.
at::Tensor AsResultOf(const decltype(torch::autograd::Edge::function)& node,
                      const at::Tensor& tensor);

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_RECOMPUTE_SUBGRAPH_H_
