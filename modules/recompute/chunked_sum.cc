#include "sconce/modules/recompute/chunked_sum.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <string>
#include <utility>

#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/kernels/node.h"
#include "sconce/modules/recompute/subgraph.h"

namespace sconce::internal {
namespace {

using Tensors = Subgraph::Tensors;

// Autograd may give one tensor to several edges.
bool IsOwn(const at::Tensor& gradient) {
  return gradient.use_count() == 1 && !gradient.is_sparse() &&
         gradient.storage().use_count() == 1 &&
         gradient.is_non_overlapping_and_dense();
}

struct ChunkedSumBackward : torch::autograd::Node {
  std::string name() const override { return "sconce::ChunkedSumBackward"; }

  Tensors apply(Tensors&& given) override {
    TORCH_CHECK(!at::GradMode::is_enabled() && !gradients.empty(),
                "a loss that was taken in chunks has only one backward pass");
    Tensors scaled = std::exchange(gradients, {});
    for (at::Tensor& gradient : scaled) {
      if (!gradient.defined()) continue;
      gradient =
          IsOwn(gradient) ? gradient.mul_(given[0]) : gradient * given[0];
    }
    return scaled;
  }

  Tensors gradients;
};

}  // namespace

at::Tensor ChunkedSum(std::size_t count,
                      absl::FunctionRef<at::Tensor(std::size_t)> term) {
  at::Tensor sum;
  Subgraph::Edges all;
  Tensors totals;
  for (std::size_t i = 0; i < count; ++i) {
    const Subgraph graph;
    const at::Tensor value = term(i);
    sum = i == 0 ? value.detach() : sum + value.detach();
    if (!graph.Made(value)) continue;
    const Subgraph::Edges exits = graph.Exits({value});
    // A backward pass runs outside the modes of the forward one.
    const FastKernels stock(/*on=*/false);
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(
        c10::autocast_dispatch_keyset);
    Tensors gradients =
        graph.Differentiate({value}, {at::ones_like(value)}, exits);
    for (std::size_t j = 0; j < exits.size(); ++j) {
      if (!gradients[j].defined()) continue;
      if (const auto found = std::ranges::find(all, exits[j]);
          found != all.end()) {
        at::Tensor& total = totals[found - all.begin()];
        const at::Tensor more = std::exchange(gradients[j], {});
        total = IsOwn(total) ? total.add_(more) : total + more;
      } else {
        all.push_back(exits[j]);
        totals.push_back(std::move(gradients[j]));
      }
    }
  }
  if (all.empty()) return sum;
  const auto node =
      kernels::MakeNode<ChunkedSumBackward, kernels::NodePointer>();
  static_cast<ChunkedSumBackward&>(*node).gradients = std::move(totals);
  node->set_next_edges(std::move(all));
  return AsResultOf(node, sum);
}

}  // namespace sconce::internal
