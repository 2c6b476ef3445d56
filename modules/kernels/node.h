// A kernel's backward pass, at less cost than torch::autograd::Function's:
//
//   if (auto* node = Attach<SiluBackward>(result, {&x})) node->Save(x);

#ifndef SCONCE_MODULES_KERNELS_NODE_H_
#define SCONCE_MODULES_KERNELS_NODE_H_

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/saved_variable.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"

namespace sconce::internal::kernels {

using Tensors = std::vector<at::Tensor>;
// What an operation is differentiable in. They may be undefined.
using Inputs = std::initializer_list<const at::Tensor*>;
// Intrusive or shared, by LibTorch's version.
using NodePointer = decltype(torch::autograd::Edge::function);

// The node of an operation with one result. Subclasses also override `name`.
class KernelNode : public torch::autograd::Node {
 public:
  // Keeps an input, the result, a by-product or an undefined tensor. Changing
  // it in place then fails the backward pass, so save no more than ATen does.
  void Save(const at::Tensor& tensor);

  void release_variables() override;

 protected:
  // Each returns a gradient for each input, which may be undefined unless it
  // is wanted. Here `gradient` IsPlain, with any strides.
  virtual Tensors Backward(const at::Tensor& gradient) = 0;
  // The same from ATen's operations, for second derivatives and odd gradients.
  virtual Tensors StockBackward(const at::Tensor& gradient) = 0;

  bool Wants(std::size_t input) const {
    return task_should_compute_output(input);
  }

  // In the order of the calls of Save.
  at::Tensor Saved(std::size_t index);

  // A StockBackward that repeats the operation with ATen on `inputs`, which
  // hold the values of Attach's inputs, and differentiates that.
  Tensors Differentiate(
      Tensors inputs, const at::Tensor& gradient,
      absl::FunctionRef<at::Tensor(const Tensors&)> operation);

 private:
  Tensors apply(Tensors&& gradients) final;

  c10::SmallVector<torch::autograd::SavedVariable, 4> saved_;
};

// Where Backward may write something laid out like its dense `gradient`: over
// that, which is still in the cache, if nothing else holds it.
at::Tensor RoomLike(const at::Tensor& gradient);

// Draws one number from LibTorch's generator.
std::uint64_t DrawSeed();

// Whether autograd records an operation on these.
bool NeedsGradient(Inputs inputs);

// Makes `node` the grad_fn of `result`, which must be a new tensor.
void Connect(const NodePointer& node, const at::Tensor& result, Inputs inputs);

template <typename NodeType, typename Pointer, typename... Arguments>
Pointer MakeNode(Arguments&&... arguments) {
  if constexpr (std::is_same_v<Pointer,
                               std::shared_ptr<torch::autograd::Node>>) {
    // LibTorch's deleter, which frees a long chain of nodes without recursion.
    return Pointer(new NodeType(std::forward<Arguments>(arguments)...),
                   [](auto* node) { deleteNode(node); });
  } else {
    return c10::make_intrusive<NodeType>(std::forward<Arguments>(arguments)...);
  }
}

// Connects a new node, which `result` owns. Null if no gradient is needed.
template <typename NodeType, typename... Arguments>
NodeType* Attach(const at::Tensor& result, Inputs inputs,
                 Arguments&&... arguments) {
  if (!NeedsGradient(inputs)) return nullptr;
  const NodePointer node =
      MakeNode<NodeType, NodePointer>(std::forward<Arguments>(arguments)...);
  Connect(node, result, inputs);
  return static_cast<NodeType*>(node.get());
}

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_NODE_H_
