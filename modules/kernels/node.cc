#include "sconce/modules/kernels/node.h"

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/functions/utils.h>

#include <algorithm>
#include <mutex>

#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/kernels/replacement.h"

namespace sconce::internal::kernels {

void KernelNode::Save(const at::Tensor& tensor) {
  const bool is_result =
      tensor.defined() && torch::autograd::impl::grad_fn_unsafe(tensor) == this;
  saved_.emplace_back(tensor, is_result);
}

void KernelNode::release_variables() {
  const std::scoped_lock lock(mutex_);
  for (torch::autograd::SavedVariable& saved : saved_) saved.reset_data();
}

at::Tensor KernelNode::Saved(std::size_t index) {
  return saved_[index].unpack(getptr());
}

Tensors KernelNode::Differentiate(
    Tensors inputs, const at::Tensor& gradient,
    absl::FunctionRef<at::Tensor(const Tensors&)> operation) {
  const bool create_graph = at::GradMode::is_enabled();
  const at::AutoGradMode grad_mode(true);
  Tensors wanted;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!should_compute_output(i)) continue;
    const at::Tensor joined = inputs[i].detach();
    torch::autograd::impl::set_gradient_edge(joined, next_edge(i));
    // The gradient is taken at a node of its own, so that it is a partial one
    // and no hook of the input runs.
    inputs[i] = joined.clone();
    if (Wants(i)) wanted.push_back(inputs[i]);
  }
  Tensors gradients(inputs.size());
  if (wanted.empty()) return gradients;
  const Tensors found = torch::autograd::grad(
      {operation(inputs)}, wanted, {gradient},
      /*retain_graph=*/create_graph, create_graph, /*allow_unused=*/true);
  for (std::size_t i = 0, next = 0; i < inputs.size(); ++i) {
    if (Wants(i)) gradients[i] = found[next++];
  }
  return gradients;
}

Tensors KernelNode::apply(Tensors&& gradients) {
  const std::scoped_lock lock(mutex_);
  const at::Tensor& gradient = gradients[0];
  if (!gradient.defined()) return Tensors(num_outputs());
  if (!at::GradMode::is_enabled() && IsPlain(gradient))
    return Backward(gradient);
  const FastKernels stock(false);
  return StockBackward(gradient);
}

at::Tensor RoomLike(const at::Tensor& gradient) {
  if (gradient.use_count() == 1 && gradient.storage().use_count() == 1 &&
      !gradient.requires_grad() && !gradient.is_inference()) {
    return gradient;
  }
  return at::detail::empty_strided_cpu(gradient.sizes(), gradient.strides(),
                                       at::kFloat);
}

std::uint64_t DrawSeed() {
  return at::empty({}, at::kLong).random_().item<std::int64_t>();
}

bool NeedsGradient(Inputs inputs) {
  // The key is excluded within ATen's own kernels.
  return at::GradMode::is_enabled() &&
         std::ranges::any_of(inputs,
                             [](const at::Tensor* input) {
                               return input->defined() &&
                                      input->requires_grad();
                             }) &&
         !c10::impl::tls_is_dispatch_key_excluded(
             c10::DispatchKey::AutogradFunctionality);
}

void Connect(const NodePointer& node, const at::Tensor& result, Inputs inputs) {
  torch::autograd::edge_list edges;
  edges.reserve(inputs.size());
  for (const at::Tensor* input : inputs) {
    edges.push_back(input->defined()
                        ? torch::autograd::impl::gradient_edge(*input)
                        : torch::autograd::Edge());
  }
  node->set_next_edges(std::move(edges));
  torch::autograd::set_history(result, node);
}

}  // namespace sconce::internal::kernels
